"""The kernel cache on disk. Measuring arithmetic is the quickest command that needs a kernel."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from stock import run
from tools.paths import DEPS, KILN

MIB = 2**20
# Behind the stand-in for NVIDIA's driver a run is quick, needs no other files, and can have another driver version.
STAND_IN = {
    "LD_LIBRARY_PATH": f"{KILN.parent / 'tests' / 'stand-in'}:{DEPS / 'nvrtc' / 'lib'}",
    "GGML_KILN_DEVICES": "cuda",
    "KILN_STAND_IN_CAPABILITY": "86",
}


def log_of(cache, launcher=(), device=STAND_IN, **settings):
    command = [*launcher, KILN, "devices", "--arithmetic"]
    result = run(command, GGML_KILN_CACHE=str(cache), GGML_KILN_LOG="info", **device, **settings)
    assert "arithmetic rate" in result.stdout
    return result.stderr


def compiles(cache, **settings):
    return ", 0 of them compiled" not in log_of(cache, **settings)


@pytest.fixture(scope="module")
def warm_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("warm") / "new" / "cache"
    assert compiles(cache)
    return cache


def test_warm_cache_is_private_and_compiles_nothing(warm_cache):
    assert not compiles(warm_cache)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (warm_cache, *warm_cache.iterdir())} == {0o700, 0o600}


def test_damaged_entry_is_rebuilt_on_the_real_device(tmp_path):
    assert compiles(tmp_path, device={})
    for entry in tmp_path.iterdir():
        DAMAGES["truncated"](entry)
    assert compiles(tmp_path, device={})
    assert not compiles(tmp_path, device={})


def make_pipe(entry):
    entry.unlink()
    os.mkfifo(entry)


DAMAGES = {
    "truncated": lambda entry: os.truncate(entry, entry.stat().st_size // 2),
    "enormous": lambda entry: os.truncate(entry, 2**40),
    "a pipe": make_pipe,
    "open to others": lambda entry: entry.chmod(0o666),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_bad_entry_is_rebuilt(damage, warm_cache, tmp_path):
    cache = shutil.copytree(warm_cache, tmp_path / "cache")
    for entry in cache.iterdir():
        DAMAGES[damage](entry)
    assert compiles(cache)
    assert not compiles(cache)


def test_unwritable_folder_gives_one_warning(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    assert log_of(tmp_path / "file" / "cache").count("cannot write the kernel cache") == 1


def test_full_disk_leaves_nothing_behind(tmp_path):
    one_block_files = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
    assert "File too large" in log_of(tmp_path, one_block_files)
    assert not list(tmp_path.iterdir())


def test_racing_processes_leave_whole_entries(warm_cache, tmp_path):
    with ThreadPoolExecutor() as pool:
        logs = list(pool.map(log_of, [tmp_path] * 4))
    assert not any("cannot" in log for log in logs)
    assert set(os.listdir(tmp_path)) == set(os.listdir(warm_cache))
    assert not compiles(tmp_path)


def test_changed_driver_gets_its_own_entries(tmp_path):
    assert compiles(tmp_path)
    assert compiles(tmp_path, KILN_STAND_IN_FAULT="update")
    assert not compiles(tmp_path)


def test_only_the_oldest_kernels_are_deleted(tmp_path):
    names = ("model.gguf", "unfinished.kiln-kernel.a1B2c3", "old.kiln-kernel", "new.kiln-kernel")
    files = [tmp_path / name for name in names]
    for day, path in enumerate(files):
        path.touch()
        os.truncate(path, 300 * MIB)
        os.utime(path, (day * 86400, day * 86400))
    assert compiles(tmp_path)
    assert [path.exists() for path in files] == [True, False, False, True]
