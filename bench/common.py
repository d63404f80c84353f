"""What the two benchmarks share: finding hosts and devices, and reading and printing figures."""

import argparse
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from timers import DEVICE


def find_program(folder: str, name: str) -> Path | None:
    """The folder may be a host's prefix or its bin folder."""
    folder = os.path.expanduser(folder)
    found = folder and shutil.which(name, path=os.pathsep.join([folder, os.path.join(folder, "bin")]))
    return Path(found) if found else None


def find_library(host: str, name: str) -> Path:
    program = find_program(host, "llama-bench")
    globs = [f"lib{name}.so*", f"../lib/lib{name}.so*"]
    libraries = [path for glob in globs for path in program.parent.glob(glob)] if program else []
    if not libraries:
        sys.exit(f"{host} lacks llama-bench or lib{name}. Give the bin folder of a shared llama.cpp build.")
    return libraries[0]


@functools.cache
def bandwidth(kiln: Path, devices: str) -> float | None:
    """The first device's read bandwidth in bytes/s, or None if there is no such device. Announces which, once."""
    env = os.environ | {"GGML_KILN_DEVICES": devices}
    result = subprocess.run([kiln.resolve(), "devices", "--bandwidth"], env=env, capture_output=True, text=True)
    found = re.search(rf"^{DEVICE}: (.*?)$.*?read bandwidth: ([\d.]+) GB/s", result.stdout, re.MULTILINE | re.DOTALL)
    label = devices or DEVICE
    print(f"{label}: {found[1]}, {found[2]} GB/s" if found else f"{label}: no device. {result.stderr.strip()}")
    return float(found[2]) * 1e9 if found else None


def has_gpu(kiln: Path) -> bool:
    has_device = subprocess.run([kiln.resolve(), "devices"], capture_output=True).returncode == 0
    return has_device and "cpu" not in os.environ.get("GGML_KILN_DEVICES", "").lower()


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from error
