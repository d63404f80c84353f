"""The check of `make lint` that no layer includes one above it."""

import shutil

import pytest

from tools.layers import PAGE, faults
from tools.paths import ROOT


@pytest.mark.parametrize(
    ("file", "included", "fault"),
    [
        ("plan/a.c", '"ops/ops.h"', None),
        ("trace/a.c", '"base/os.h"', None),
        ("base/a.h", '"trace/trace.h"', "src/base/a.h:1: base/ includes trace/, which is above it"),
        ("ops/a.c", '"../plan/plan.h"', "src/ops/a.c:1: ops/ includes plan/, which is above it"),
        ("runtime/a.c", "<host/abi.h>", "src/runtime/a.c:1: runtime/ includes host/, which is above it"),
        ("new/a.c", "<stdio.h>", f"src/new/a.c: its folder is not among the layers in {PAGE}"),
    ],
)
def test_includes(file, included, fault, tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    (tmp_path / "src" / file).parent.mkdir(parents=True)
    (tmp_path / "src" / file).write_text(f"#include {included}\n")
    assert list(faults(tmp_path)) == ([fault] if fault else [])
