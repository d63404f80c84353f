"""What llama.cpp does besides plain generation works on Kiln as it does on the CPU backend."""

import re

import gguf
import numpy as np
import pytest

from stock import CPU_BACKEND, LAYERS, SAMPLE, divergence, launched_ops, llama, run, run_wholly_on_kiln
from tools import kiln
from tools.convert import write
from tools.model import fetch

TEXT = ["--file", SAMPLE, "--ctx-size", 32, "--batch-size", 32, "--chunks", 1]


def counting(last):
    """The next token is never close, so rounding cannot change the text."""
    return "".join(f"{n}, " for n in range(1, last)) + f"{last},"


def complete(last, tokens, *flags, program="llama-completion"):
    return llama(program, "Q8_0", "--prompt", counting(last), "--predict", tokens, "--temp", 0, *flags)


def count_on(last, tokens, *flags):
    return complete(last, tokens, "--no-conversation", "--no-warmup", *flags)


def assert_counts_as_on_cpu(command, last, trace):
    result = run_wholly_on_kiln(command, trace)
    assert result.stdout == run([*command, *CPU_BACKEND]).stdout
    assert counting(last) in result.stdout
    return result


def logits_on_cpu(path, *flags):
    run(llama("llama-perplexity", "F16", *TEXT, "--kl-divergence-base", path, *flags, *CPU_BACKEND))
    return path


def compare(logits, *flags):
    return llama(
        "llama-perplexity", "F16", *TEXT, "--kl-divergence-base", logits, "--kl-divergence", "--no-warmup", *flags
    )


@pytest.fixture(scope="module")
def plain_logits(tmp_path_factory):
    return logits_on_cpu(tmp_path_factory.mktemp("features") / "plain.logits")


def write_adapter(path):
    """Random changes of rank 8 to every matrix of every layer."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 16)
    random = np.random.default_rng(0)
    for tensor in gguf.GGUFReader(fetch("F16")).tensors:
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2:
            for part, shape in ("a", (8, tensor.shape[0])), ("b", (tensor.shape[1], 8)):
                writer.add_tensor(f"{tensor.name}.lora_{part}", random.normal(0, 0.05, shape).astype(np.float16))
    write(writer)
    return path


def test_lora(plain_logits, trace, tmp_path):
    adapter = ["--lora", write_adapter(tmp_path / "adapter.gguf")]
    effect = divergence(run(compare(plain_logits, *adapter, *CPU_BACKEND)))
    assert effect > 0.02, "the adapter changes too little to tell"
    adapted_logits = logits_on_cpu(tmp_path / "adapted.logits", *adapter)
    ours = divergence(run_wholly_on_kiln(compare(adapted_logits, *adapter), trace))
    assert ours < effect / 500


def test_imatrix(trace, tmp_path):
    def collect(name):
        return llama("llama-imatrix", "F16", *TEXT, "--no-ppl", "--output", tmp_path / name)

    def read(name):
        return {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / name).tensors}

    run([*collect("cpu.gguf"), *CPU_BACKEND])
    run_wholly_on_kiln(collect("kiln.gguf"), trace)
    wanted, ours = read("cpu.gguf"), read("kiln.gguf")
    assert ours.keys() == wanted.keys()
    assert len(ours) == 2 * 7 * LAYERS  # sums and counts
    for name in ours:
        assert np.linalg.norm(ours[name] - wanted[name]) < 0.01 * np.linalg.norm(wanted[name]), name


@pytest.mark.parametrize(("keys", "values"), [("f32", "bf16"), ("q8_0", "q4_0"), ("q4_1", "iq4_nl"), ("q5_0", "q5_1")])
def test_cache_types(keys, values, plain_logits, trace):
    command = compare(plain_logits, "--cache-type-k", keys, "--cache-type-v", values, "--flash-attn", "on")
    on_cpu, ours = divergence(run([*command, *CPU_BACKEND])), divergence(run_wholly_on_kiln(command, trace))
    assert ours < 2 * on_cpu + 1e-4


def test_saved_state_continues_the_same(trace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where it leaves its file
    # The program fails unless a restored context, and a copied sequence, both repeat the first run.
    result = run_wholly_on_kiln(complete(8, 6, program="llama-save-load-state"), trace)
    assert f"second run: {counting(9)}" in result.stdout


def test_saved_state_moves_between_backends(trace, tmp_path):
    state = ["--prompt-cache", tmp_path / "state"]
    run_wholly_on_kiln(count_on(6, 1, *state), trace)
    on_cpu = run(count_on(9, 1, *state, *CPU_BACKEND))
    ours = run_wholly_on_kiln(count_on(10, 9, *state), trace)
    for result in on_cpu, ours:
        assert int(re.search(r"session file matches (\d+)", result.stderr)[1]) > 15
    assert counting(12) in ours.stdout


def test_context_shift(trace):
    """A quantized cache takes the longer way: it is decoded, rotated and rounded again."""
    flags = ["--ctx-size", 256, "--context-shift", "--keep", 8, "--cache-type-k", "q8_0"]
    assert_counts_as_on_cpu(count_on(65, 17, *flags), 69, trace)
    ops = [launch["ops"] for launch in kiln.launches(trace)]
    assert sum("ROPE" in chain and "SET_ROWS" not in chain for chain in ops) == LAYERS


def test_speculative_decoding(trace):
    draft = ["--model-draft", fetch("Q4_K_M"), "--spec-type", "draft-simple", "--spec-draft-n-max", 4]
    result = assert_counts_as_on_cpu(complete(8, 12, *draft, program="llama-speculative-simple"), 11, trace)
    assert int(re.search(r"n_accept += (\d+)", result.stderr)[1]) >= 6


def test_backend_sampling(trace):
    sampling = ["--temp", 0.8, "--top-p", 0.9, "--min-p", 0.01, "--seed", 1]
    assert_counts_as_on_cpu(count_on(12, 8, "--backend-sampling", *sampling), 14, trace)
    assert launched_ops(trace) >= {"TOP_K", "CUMSUM"}


def test_loading_without_mmap(trace):
    assert "mmap = false" in assert_counts_as_on_cpu(count_on(8, 7, "--no-mmap"), 10, trace).stderr
