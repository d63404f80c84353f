"""Install pinned conda-forge packages into a folder of .deps, without conda."""

import argparse
import asyncio
import os
import platform
import sys

import rattler

from tools.paths import CACHE, DEPS, ROOT

X86 = platform.machine() == "x86_64"
SYSTEM = "linux-64" if X86 else "linux-aarch64"
OLDEST_GLIBC = "2.28"  # that the packages run on
PACKAGES = {
    "build": ["xxhash ==0.8.3", "opencl-headers ==2025.06.13", "jansson ==2.15.0", "cmocka ==2.0.1"],
    "compiler": [f"gcc_impl_{SYSTEM} ==16.2.0", f"sysroot_{SYSTEM} =={OLDEST_GLIBC}"],
    "llama": ["llama.cpp ==9222 cpu_mkl_*" if X86 else "llama.cpp ==9222 cpu_*"],
    "whisper": ["whisper.cpp ==1.8.3"],
    "opencl": ["intel-opencl-rt ==2026.2.0" if X86 else "pocl-cpu ==7.1"],
    "pocl": ["pocl-cpu ==7.1"],
    "nvrtc": ["cuda-nvrtc ==12.9.86"],  # the last that serves CUDA 12 drivers and sm_70
}


async def solve_and_install(name: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        PACKAGES[name],
        gateway=rattler.Gateway(cache_dir=CACHE / "repodata", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"  {len(records)} packages, {megabytes:.0f} MB to download", file=sys.stderr)
    await rattler.install(records, DEPS / name, cache_dir=CACHE / "packages", execute_link_scripts=False)


def install(name: str) -> None:
    """Does nothing if the prefix already holds these versions."""
    stamp, wanted = DEPS / name / ".installed", ", ".join(PACKAGES[name])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    if "intel-opencl-rt" in wanted and " " in str(DEPS):  # it would install, then fail to find its own files
        sys.exit(f"Intel's OpenCL CPU runtime cannot run from a path with a space in it. Move or rename {ROOT}.")
    print(f"Installing {wanted} into .deps/{name}", file=sys.stderr)
    asyncio.run(solve_and_install(name))
    stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=PACKAGES)
    for name in parser.parse_args().names:
        install(name)
    os._exit(0)  # rattler's threads may still hold Python objects, and then crash an interpreter that shuts down


if __name__ == "__main__":
    main()
