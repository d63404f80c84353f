"""Runs Kiln's programs on a stand-in card, or on another OpenCL runtime."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from tools.paths import KILN, ROOT
from tools.runtimes import CPU_VENDORS

SUITE = ROOT / "build" / "kiln-tests"
LAYER = ROOT / "build" / "tests" / "cards" / "libopencl-card.so"
SHARED_CACHE = ROOT / "build" / "kernel-cache"

Variables = dict[str, str | Path]


def cpu_runtime(vendors: Path = CPU_VENDORS) -> Variables:
    return {"OCL_ICD_VENDORS": vendors, "GGML_KILN_DEVICES": "opencl:cpu", "GGML_KILN_CACHE": SHARED_CACHE}


def card(name: str) -> Variables:
    return cpu_runtime() | {"GGML_KILN_DEVICES": "opencl:gpu", "OPENCL_LAYERS": LAYER, "KILN_STAND_IN_CARD": name}


def run(variables: Variables, *command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, check=False)


def check(variables: Variables, cases: str) -> tuple[dict[str, Any], str]:
    """The one device's report, and the log."""
    done = run(variables, KILN, "check", "--json", "--only", cases)
    assert done.stdout, (done.returncode, done.stderr)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    assert len(report["devices"]) == 1, done.stderr
    return report["devices"][0], done.stderr
