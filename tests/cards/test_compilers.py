"""The vendors' compilers must keep the hot kernels in registers, and use the intended instructions."""

import shutil

import pytest

from stand_ins import card, check
from vendor_compilers import AMD_LIBRARY, compile_for

pytestmark = pytest.mark.skipif(
    not (shutil.which("ocloc") and shutil.which("clang-22") and AMD_LIBRARY.exists()),
    reason="needs Debian's intel-opencl-icd, clang-22 and rocm-device-libs",
)

# The instruction that each kernel must hold.
CARDS = {
    name: {"matvec": dot, "attention": "", "row_attention": matrix} | ({"row_product": matrix} if matrix else {})
    for name, dot, matrix in [
        ("tgllp", "dp4a", ""),
        ("dg2", "dp4a", "dpas"),
        ("pvc", "dp4a", "dpas"),
        ("gfx90a", "v_dot4", "v_mfma"),
        ("gfx1100", "v_dot4", "v_wmma"),
        ("gfx1201", "v_dot4", "v_wmma"),
    ]
}


@pytest.mark.parametrize("name", CARDS)
def test_hot_kernels(name, tmp_path):
    saving = {"KILN_STAND_IN_SOURCES": tmp_path, "GGML_KILN_CACHE": tmp_path, "GGML_KILN_TEST": "no-trial"}
    check(card(name) | saving, "layer/feed-forward,attention/F16")
    faults = []
    for kernel, instruction in CARDS[name].items():
        sources = list(tmp_path.glob(f"{kernel}-*.cl"))
        assert sources, f"Kiln chose no {kernel}"
        for source in sources:
            compiled = compile_for(source, name)
            if compiled.spilled_bytes:
                faults.append(f"{source} spills {compiled.spilled_bytes} bytes")
            if instruction not in compiled.assembly:
                faults.append(f"{source} has no {instruction}")
    assert not faults


@pytest.mark.parametrize("name", ["tgllp", "dg2", "gfx1100"])
def test_a_spill_is_noticed(name, tmp_path):
    source = tmp_path / "spill.cl"
    source.write_text("""__kernel void spill(__global uint *p) {
        uint v[2000];
        for (uint i = 0; i < 2000; i++) v[i] = p[i] + get_local_id(0);
        p[get_local_id(0)] = v[p[get_local_id(0)]];
    }""")
    (tmp_path / "spill.cl.options").write_text("-cl-std=CL1.2")
    assert compile_for(source, name).spilled_bytes > 0
