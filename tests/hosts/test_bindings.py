"""ggml_kiln.load() in the newest llama-cpp-python, which has ggml 1.0, and in pywhispercpp."""

import sys
from pathlib import Path

import pytest

from stock import ANSWER, QUESTION, assert_computed, launched_ops, run
from tools.model import WHISPER, fetch
from tools.paths import DEPS, KILN, ROOT

LOAD = f"import ggml_kiln; print(ggml_kiln.load({str(KILN.with_name('libggml-kiln.so'))!r}))"


def python(*statements, succeeds=True, **settings):
    # Intel's OpenCL runtime needs a newer C++ library than the system's, which a binding would load first.
    preload = " ".join(map(str, DEPS.glob("opencl/lib/libstdc++.so.6")))
    path = f"{ROOT / 'python'}:{Path(__file__).parent}"
    return run([sys.executable, "-c", "\n".join(statements)], succeeds, PYTHONPATH=path, LD_PRELOAD=preload, **settings)


def test_llama_cpp_python(trace):
    result = python(
        LOAD,
        LOAD,
        "import llama_cpp",
        f"model = llama_cpp.Llama({str(fetch('Q8_0'))!r}, n_gpu_layers=-1, flash_attn=True)",
        f"messages = [dict(role='user', content={QUESTION!r})]",
        "print(model.create_chat_completion(messages, max_tokens=12, temperature=0))",
        GGML_KILN_TRACE=str(trace),
    )
    assert result.stdout.startswith("['KILN0'")
    assert ANSWER in result.stdout
    assert "newer than any" not in result.stderr
    assert_computed(trace, graphs=5)


def test_pywhispercpp_beside_another_ggml(trace):
    result = python(
        "import llama_cpp, numpy, pywhispercpp.model",
        LOAD,
        f"model = pywhispercpp.model.Model({str(fetch('Q5_1', WHISPER))!r})",
        "model.transcribe(numpy.zeros(32000, 'float32'), audio_ctx=128, max_tokens=2, single_segment=True,"
        " temperature_inc=0.0)",
        GGML_KILN_TRACE=str(trace),
    )
    assert "using KILN0 backend" in result.stderr
    # Each ggml's copy of Kiln writes a trace of its own.
    assert any({"IM2COL", "MUL_MAT"} <= launched_ops(file) for file in trace.parent.glob("*.csv"))


def test_ops_that_only_the_newest_ggml_has(trace):
    python("import llama_cpp", LOAD, "import newest_ops; newest_ops.compare_all()", GGML_KILN_TRACE=str(trace))
    assert {"ROPE", "SWIGLU_CLAMP"} <= launched_ops(trace)


@pytest.mark.parametrize(
    ("statement", "settings", "cause"),
    [
        (LOAD, {"GGML_KILN_DEVICES": "opencl:99"}, "no device"),
        ("import ggml_kiln; ggml_kiln.load('absent.so')", {}, "there is no absent.so"),
    ],
)
def test_failure_is_an_exception(statement, settings, cause):
    last_line = python(statement, succeeds=False, **settings).stderr.splitlines()[-1]
    assert last_line.startswith("RuntimeError")
    assert cause in last_line
