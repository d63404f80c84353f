"""kiln check and kiln tune, and the baseline tier on other OpenCL runtimes."""

import json
import os
from pathlib import Path

import pytest

from stand_ins import SUITE, check, cpu_runtime, run
from tools.paths import KILN

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")


def test_check_has_a_case_for_each_family():
    report, log = check(cpu_runtime(), "OP, attention/f16, layer/experts")
    assert report["passed"], (report["cases"], log)
    assert report["ops_of_unchecked_families"] == []


def test_a_cpu_replays_without_command_buffers():
    report, log = check(cpu_runtime() | {"GGML_KILN_LOG": "debug"}, "op/replay")
    assert report["passed"], (report["cases"], log)
    assert "planned" in log
    assert "command buffer" not in log


def test_check_refuses_an_unknown_case():
    done = run(cpu_runtime(), KILN, "check", "--only", "format/Q9_K")
    assert done.returncode == 2
    assert "format/Q9_K" in done.stderr


def test_check_fails_without_a_device(tmp_path):
    done = run(cpu_runtime(tmp_path), KILN, "check")
    assert done.returncode == 1
    assert "FAILED" in done.stdout


def test_tune_saves_a_shape_that_gives_right_results(tmp_path):
    variables = cpu_runtime() | {"GGML_KILN_CACHE": tmp_path}
    (tuned,) = json.loads(run(variables, KILN, "tune", "--json").stdout)
    assert tuned["timed"]
    report, _ = check(variables, "layer/experts")
    assert report["passed"]
    assert report["launch_shape"] == [tuned["groups_per_unit"], tuned["warps"]]


@pytest.mark.skipif(not POCL.exists(), reason="needs Debian's pocl-opencl-icd")
def test_pocl(tmp_path):
    report, log = check(cpu_runtime(POCL) | {"POCL_CACHE_DIR": tmp_path}, "op/rows,layer/experts")
    assert report["passed"], (report["cases"], log)


# It cannot load a kernel in which the compiler has inlined a function that returns a struct, nor compile two at once.
# It reports races and stray accesses without failing.
@pytest.mark.skipif(not OCLGRIND.exists(), reason="needs Debian's oclgrind")
def test_oclgrind_reports_nothing(tmp_path):
    findings = tmp_path / "findings"
    options = {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -Dalways_inline=", "OCLGRIND_LOG": findings}
    variables = cpu_runtime(OCLGRIND) | options | {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_CHECK_API": "1"}
    cases = ["product/q8_0/plain/k32-m16-*", "attention/f16-f16/d40-h2x1-t1-*"]
    done = run(variables, "taskset", "--cpu-list", str(min(os.sched_getaffinity(0))), SUITE, *cases)
    assert f" {len(cases)} passed, 0 failed" in done.stdout, done.stdout + done.stderr
    assert findings.read_text() == ""
