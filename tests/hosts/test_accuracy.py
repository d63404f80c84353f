"""On a real model, Kiln strays no further from the F16 logits than the host's CPU backend does."""

import functools
import os

import pytest

from stock import CPU_BACKEND, SAMPLE, assert_computed, divergence, llama, run
from tools.kiln import on_kiln

CHUNK, CHUNKS = 128, 4
TEXT = ["--file", SAMPLE, "--ctx-size", CHUNK, "--chunks", CHUNKS]
ALLOWED_RATIO = 1.10


@pytest.fixture(scope="module")
def f16_logits(tmp_path_factory):
    path = tmp_path_factory.mktemp("accuracy") / "f16.logits"
    run(llama("llama-perplexity", "F16", *TEXT, "--kl-divergence-base", path, "--device", "none"))
    return path


def compare(mix, logits, *flags):
    flags = ["--batch-size", CHUNK, *flags]  # a larger batch would run several chunks side by side
    return llama("llama-perplexity", mix, *TEXT, "--kl-divergence-base", logits, "--kl-divergence", *flags)


@functools.cache
def cpu_divergence(mix, logits):
    return divergence(run(compare(mix, logits, *CPU_BACKEND)))


@pytest.mark.parametrize("batch", [CHUNK, 1], ids=["prompt", "one-token"])
@pytest.mark.parametrize("mix", ["Q8_0", "Q4_K_M"])
def test_divergence_from_f16(mix, batch, f16_logits, trace, capsys):
    if batch == 1 and "cpu" in os.environ.get("GGML_KILN_DEVICES", ""):
        pytest.skip("needs a GPU: on a CPU, one token is rounded just as a prompt is")
    on_cpu = cpu_divergence(mix, f16_logits)
    ours = divergence(run(on_kiln(compare(mix, f16_logits, "--ubatch-size", batch), trace)))
    with capsys.disabled():
        print(f" KL divergence: Kiln {ours:.6f}, CPU backend {on_cpu:.6f}, ratio {ours / on_cpu:.3f}", end=" ")
    assert_computed(trace, graphs=CHUNKS * CHUNK // batch)
    assert ours <= ALLOWED_RATIO * on_cpu
