"""Build Kiln for old and new systems alike, and pack it as an archive that works wherever it is unpacked."""

import argparse
import json
import os
import platform
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

from tools import prefix
from tools.paths import DEPS, DIST, ROOT

BUILD = ROOT / "build" / "release"
PROGRAMS = Path("lib/ggml-kiln")
LICENSES = Path("share/doc/ggml-kiln/licenses")
BUILT_IN = ["jansson", "opencl-headers", "xxhash"]


def add_license(tree: Path, prefix_name: str, package: str) -> None:
    (record,) = (DEPS / prefix_name / "conda-meta").glob(f"{package}-[0-9]*.json")
    unpacked = Path(json.loads(record.read_text())["extracted_package_dir"])
    (tree / LICENSES).mkdir(exist_ok=True)
    shutil.copyfile(unpacked / "info" / "licenses" / "LICENSE", tree / LICENSES / f"LICENSE.{package}")


def build() -> Path:
    """Returns an installed tree. The compiler comes with an old glibc to link against."""
    prefix.install("build")
    prefix.install("compiler")
    tree = BUILD / "tree"
    compiler = DEPS / "compiler" / "bin" / f"{platform.machine()}-conda-linux-gnu-gcc"
    # The compiler's own rules replace those of its package, which would write its folder into every binary.
    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / "specs").write_bytes(subprocess.check_output([compiler, "-dumpspecs"]))
    options = {
        "C_COMPILER": compiler,
        "C_FLAGS": shlex.quote(f"-specs={BUILD / 'specs'}"),
        "C_FLAGS_RELEASE": "-O2 -DNDEBUG",
        "BUILD_TYPE": "Release",
        "PREFIX_PATH": DEPS / "build",
    }
    shutil.rmtree(tree, ignore_errors=True)
    for arguments in (
        [
            "-S",
            ROOT,
            "-B",
            BUILD,
            "--log-level=NOTICE",
            *(f"-DCMAKE_{name}={value}" for name, value in options.items()),
        ],
        ["--build", BUILD, "--parallel", len(os.sched_getaffinity(0))],
        ["--install", BUILD, "--prefix", tree, "--strip"],
    ):
        subprocess.run(["cmake", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    for package in BUILT_IN:
        add_license(tree, "build", package)
    return tree


def add_nvrtc(tree: Path) -> None:
    prefix.install("nvrtc")
    libraries = DEPS / "nvrtc" / "lib"
    builtins = min(libraries.glob("libnvrtc-builtins.so.*"))  # the shortest name is the one that NVRTC loads
    for library in (libraries / "libnvrtc.so.12", builtins):
        shutil.copyfile(library, tree / PROGRAMS / library.name)
    add_license(tree, "nvrtc", "cuda-nvrtc")


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def pack(tree: Path, variant: str = "") -> None:
    version = subprocess.check_output([tree / "bin" / "kiln", "--version"], text=True).split()[-1]
    name = f"ggml-kiln-{version}-linux-{platform.machine()}{variant}"
    DIST.mkdir(exist_ok=True)
    with tarfile.open(DIST / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
        archive.add(tree, name, filter=without_owner)
    print(os.path.relpath(DIST / f"{name}.tar.gz"))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    tree = build()
    pack(tree)
    add_nvrtc(tree)
    pack(tree, "-nvrtc")


if __name__ == "__main__":
    main()
