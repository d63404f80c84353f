"""Run a command where Kiln has a device: a GPU if there is one, else an OpenCL CPU runtime, installed on demand."""

import argparse
import ctypes
import os
import shutil
from pathlib import Path

from tools import kiln, prefix
from tools.paths import DEPS

# Only these go on the library path. A prefix's whole lib folder would also replace the host's libstdc++, TBB and zlib.
LIBRARIES = ["opencl/lib/libOpenCL.so.1", "nvrtc/lib/libnvrtc.so.12", "nvrtc/lib/libnvrtc-builtins.so.*"]
LINKS = DEPS / "runtimes" / "lib"
SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
CPU_VENDORS = DEPS / "opencl" / "etc" / "OpenCL" / "vendors"
ALL_VENDORS = DEPS / "runtimes" / "vendors"


def environment() -> dict[str, str]:
    """The caller's environment, with the runtimes that are installed in .deps added to the system's."""
    LINKS.mkdir(parents=True, exist_ok=True)
    for library in (path for pattern in LIBRARIES for path in DEPS.glob(pattern)):
        if not (LINKS / library.name).is_symlink():
            (LINKS / library.name).symlink_to(os.path.relpath(library, LINKS))
    # The loader reads a single folder, so the system's drivers are listed there beside the CPU runtime.
    ALL_VENDORS.mkdir(exist_ok=True)
    for driver in (*SYSTEM_VENDORS.glob("*.icd"), *CPU_VENDORS.glob("*.icd")):
        shutil.copyfile(driver, ALL_VENDORS / driver.name)
    library_path = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(LINKS)]))
    return {"OCL_ICD_VENDORS": str(ALL_VENDORS), **os.environ, "LD_LIBRARY_PATH": library_path}


def has_nvidia_driver() -> bool:
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))  # find_library would also accept the toolkit's stub
    except OSError:
        return False


def environment_with_device() -> dict[str, str]:
    if has_nvidia_driver():
        prefix.install("nvrtc")
    env = environment()
    if kiln.devices(env):
        return env
    prefix.install("opencl")  # its loader may be all that a GPU's driver lacked
    env = environment()
    if env.get("GGML_KILN_DEVICES") or kiln.devices(env):
        return env
    # No GPU: leave out the system's drivers, since a second CPU runtime would split the model over the same cores.
    return env | {"GGML_KILN_DEVICES": "opencl:cpu", "OCL_ICD_VENDORS": str(CPU_VENDORS)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    os.execvpe(args.program, [args.program, *args.arguments], environment_with_device())


if __name__ == "__main__":
    main()
