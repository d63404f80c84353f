"""Real models of other kinds than llama give the CPU backend's answers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from stock import CPU_BACKEND, SAMPLE, run, run_wholly_on_kiln
from tools import kiln
from tools.model import GPT2, MINILM, WHISPER, fetch
from tools.paths import LLAMA_BIN, WHISPER_BIN

SPEECH = Path(__file__).with_name("speech.flac")  # by Piper's voice en_US-ljspeech, of the public-domain LJ Speech data
SPOKEN = " The children walked down to the river in the morning."


def transcribe(mix, attention, output):
    flags = ["--file", SPEECH, attention, "--audio-ctx", "320", "--no-fallback", "--beam-size", "1"]
    return [WHISPER_BIN / "whisper-cli", "-m", fetch(mix, WHISPER), *flags, "--output-json-full", "-of", output]


def read_segment(output):
    (segment,) = json.loads(output.with_suffix(".json").read_bytes())["transcription"]
    return segment["text"], [token["p"] for token in segment["tokens"]]


@pytest.mark.parametrize(("mix", "attention"), [("F16", "--no-flash-attn"), ("Q5_1", "--flash-attn")])
def test_whisper(mix, attention, trace, tmp_path):
    run([*transcribe(mix, attention, tmp_path / "cpu"), "--no-gpu"])
    result = run(kiln.on_kiln(transcribe(mix, attention, tmp_path / "kiln"), trace), GGML_KILN_LOG="info")
    (wanted, wanted_chances), (text, chances) = read_segment(tmp_path / "cpu"), read_segment(tmp_path / "kiln")
    assert text == wanted == SPOKEN
    assert chances == pytest.approx(wanted_chances, abs=0.03)
    assert "declin" not in result.stderr
    assert len({launch["graph"] for launch in kiln.launches(trace)}) >= len(chances)


def vectors(embed):
    """On any backend, the program sometimes exits before its log thread has printed them all."""
    outputs = (embed().stdout for _ in range(20))
    return np.array(json.loads(next(output for output in outputs if "]]" in output)))


def test_embedding(trace):
    lines = "A cat sat on the mat.\nThe kitten lay on a rug.\nPrices rose sharply in March."
    command = [LLAMA_BIN / "llama-embedding", "-m", fetch("F16", MINILM), "-p", lines, "--embd-output-format", "array"]
    wanted = vectors(lambda: run([*command, "--device", "none"]))
    ours = vectors(lambda: run_wholly_on_kiln(command, trace))
    assert np.sum(ours * wanted, axis=1) == pytest.approx([1, 1, 1], abs=1e-5)
    assert ours[0] @ ours[1] > 0.4 > ours[0] @ ours[2], "the vectors carry no meaning"


def perplexity(result):
    return float(re.search(r"Final estimate: PPL = (\S+)", result.stderr)[1])


def test_gpt2_perplexity(trace):
    command = [LLAMA_BIN / "llama-perplexity", "-m", fetch("F16", GPT2), "--file", SAMPLE, "--no-warmup"]
    command += ["--ctx-size", "64", "--batch-size", "64", "--chunks", "1"]
    wanted = perplexity(run([*command, *CPU_BACKEND]))
    assert wanted < 200, "the model was converted wrongly"
    assert perplexity(run_wholly_on_kiln(command, trace)) == pytest.approx(wanted, rel=0.002)
