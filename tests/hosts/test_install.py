"""Each way to install Kiln works away from the checkout, under a path with a space in it."""

import os
import re
import shlex
import shutil
import sys

import pytest

from stock import ANSWER, ask, assert_computed, run
from tools.paths import DEPS, DIST, KILN, ROOT
from tools.prefix import OLDEST_GLIBC

EMBEDDER = """
#include <ggml-backend.h>
#include <ggml-kiln.h>
#include <stdio.h>
int main(void) { return puts(ggml_backend_dev_name(ggml_backend_reg_dev_get(ggml_backend_kiln_reg(), 0))) < 0; }
"""
EMBEDDER_PROJECT = """
cmake_minimum_required(VERSION 4.4)
project(embedder C)
find_package(ggml-kiln 0.1 REQUIRED)
foreach(kind shared static)
    add_executable(${kind} main.c)
    target_link_libraries(${kind} ggml-kiln::${kind} ${HOST_LIBRARIES})
endforeach()
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def dist():
    shutil.rmtree(DIST, ignore_errors=True)
    run(["make", "-C", ROOT, "dist"])
    return DIST


def unpack(dist, pattern, folder):
    (archive,) = dist.glob(pattern)
    folder.mkdir()
    run(["tar", "-xf", archive, "-C", folder, "--strip-components=1"])
    return folder


def assert_runs_a_model(prefix, trace):
    result = run([prefix / "bin" / "kiln", "run", "--trace", trace, "--", *ask("Q8_0")])
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout
    assert (prefix / "share" / "man" / "man1" / "kiln.1").is_file()


def test_make_install(tmp_path, trace):
    run(["make", "-C", ROOT, "install", "PREFIX=~/my programs"], HOME=str(tmp_path))
    assert_runs_a_model(tmp_path / "my programs", trace)


def test_wheel(dist, tmp_path, trace):
    venv = tmp_path / "my venv"
    run([sys.executable, "-m", "venv", "--without-pip", venv])
    run([sys.executable, "-m", "pip", "--python", venv, "install", "--no-index", *dist.glob("*.whl")])
    assert_runs_a_model(venv, trace)
    run([venv / "bin" / "python", "-c", "import ggml_kiln; assert ggml_kiln.PLUGIN.is_file()"])


def test_archive(dist, tmp_path, trace):
    assert_runs_a_model(unpack(dist, "*64.tar.gz", tmp_path / "my kiln"), trace)


def test_archive_needs_only_an_old_glibc(dist, tmp_path):
    folder = unpack(dist, "*64.tar.gz", tmp_path / "kiln") / "lib" / "ggml-kiln"
    for binary in (folder / "kiln", *folder.glob("*.so*")):
        headers = run(["objdump", "-p", binary]).stdout
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= int(OLDEST_GLIBC.split(".")[1])
        needed = set(re.findall(r"NEEDED +lib(\w+)", headers)) - {"c", "m", "dl", "pthread"}
        assert needed == ({"jansson"} if binary.name == "kiln" else set())
        assert str(ROOT).encode() not in binary.read_bytes()


def test_archive_with_nvrtc_compiles_for_a_card(dist, tmp_path):
    prefix = unpack(dist, "*-nvrtc.tar.gz", tmp_path / "kiln")
    result = run(
        [prefix / "bin" / "kiln", "devices", "--bandwidth"],
        LD_LIBRARY_PATH=str(KILN.parent / "tests" / "stand-in"),
        LD_DEBUG="files",
        GGML_KILN_DEVICES="cuda",
        GGML_KILN_CACHE=str(tmp_path / "cache"),
        KILN_STAND_IN_CAPABILITY="86",
        KILN_STAND_IN_CUDA_12="1",
    )
    assert "read bandwidth" in result.stdout
    assert f"calling init: {prefix}/lib/ggml-kiln/libnvrtc-builtins" in result.stderr


@pytest.fixture
def embedder(dist, tmp_path):
    """Returns Kiln's prefix, and the flags that find ggml."""
    (tmp_path / "main.c").write_text(EMBEDDER)
    host = DEPS / "llama"
    libraries = [host / "lib" / "libggml.so", host / "lib" / "libggml-base.so", "-Wl,--allow-shlib-undefined"]
    return unpack(dist, "*64.tar.gz", tmp_path / "kiln"), f"-I{host}/include", [*libraries, f"-Wl,-rpath,{host}/lib"]


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config(embedder):
    prefix, include, libraries = embedder
    flags = run(["pkg-config", "--cflags", "--libs", "ggml-kiln"], PKG_CONFIG_PATH=str(prefix / "lib" / "pkgconfig"))
    run([os.environ.get("CC", "cc"), "main.c", include, *shlex.split(flags.stdout), *libraries])
    assert run(["./a.out"]).stdout == "KILN0\n"


def test_cmake_package(embedder, tmp_path):
    prefix, include, libraries = embedder
    (tmp_path / "CMakeLists.txt").write_text(EMBEDDER_PROJECT)
    host = ";".join(map(str, libraries))
    run(
        [
            "cmake",
            "-B",
            "out",
            f"-DCMAKE_PREFIX_PATH={prefix}",
            f"-DCMAKE_C_FLAGS={include}",
            f"-DHOST_LIBRARIES={host}",
        ]
    )
    run(["cmake", "--build", "out"])
    assert [run([f"out/{kind}"]).stdout for kind in ("shared", "static")] == ["KILN0\n"] * 2
