"""The kernel cache on disk. Measuring bandwidth is the quickest command that needs a kernel."""

import os

from stock import run
from tools.paths import KILN

MIB = 2**20


def compiles(cache):
    result = run([KILN, "devices", "--bandwidth"], GGML_KILN_CACHE=str(cache), GGML_KILN_LOG="info")
    assert "read bandwidth" in result.stdout
    return ", 0 of them compiled" not in result.stderr


def test_damaged_entry_is_rebuilt(tmp_path):
    assert compiles(tmp_path)
    assert not compiles(tmp_path)
    for entry in tmp_path.iterdir():
        os.truncate(entry, entry.stat().st_size // 2)
    assert compiles(tmp_path)
    assert not compiles(tmp_path)


def test_only_the_oldest_kernels_are_deleted(tmp_path):
    files = [tmp_path / name for name in ("model.gguf", "old.kiln-kernel", "new.kiln-kernel")]
    for day, path in enumerate(files):
        path.touch()
        os.truncate(path, 300 * MIB)
        os.utime(path, (day * 86400, day * 86400))
    assert compiles(tmp_path)
    assert [path.exists() for path in files] == [True, False, True]
