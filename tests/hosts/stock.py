"""Running stock llama.cpp programs, and checking where they computed."""

import os
import re
import subprocess
from pathlib import Path

from tools import kiln
from tools.model import fetch
from tools.paths import LLAMA_BIN

TIMEOUT_S = 300
LAYERS = 30
QUESTION, ANSWER = "What is the capital of France?", "Paris"
SAMPLE = Path(__file__).with_name("sample.txt")
# From 32 tokens up, the host's BLAS backend takes the products away from its CPU backend.
CPU_BACKEND = ["--device", "none", "--ubatch-size", "16"]


def llama(program, mix, *flags):
    return [LLAMA_BIN / program, "-m", fetch(mix), *map(str, flags)]


def ask(mix, *flags):
    return llama("llama-cli", mix, "--single-turn", "--prompt", QUESTION, "--predict", 12, "--temp", 0, *flags)


def run(command, succeeds=True, **settings):
    result = subprocess.run(
        command,
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=TIMEOUT_S,
    )
    assert result.returncode >= 0, f"killed by signal {-result.returncode}:\n{result.stderr}"
    assert (result.returncode == 0) == succeeds, f"status {result.returncode}:\n{result.stderr}"
    return result


def assert_computed(trace, graphs):
    """Kiln must have run at least that many graphs, and the products of every layer in them."""
    launches = kiln.launches(trace)
    assert len({(launch["device"], launch["graph"]) for launch in launches}) >= graphs
    assert sum("MUL_MAT" in launch["ops"].upper() for launch in launches) >= graphs * LAYERS


def run_wholly_on_kiln(command, trace):
    """For a llama.cpp program. Every layer must be on Kiln, which may decline no node."""
    result = run(kiln.on_kiln([*command, "--verbosity", "4"], trace), GGML_KILN_LOG="info")
    offloaded = re.findall(r"offloaded (\d+)/(\d+) layers", result.stderr)
    assert {some == every for some, every in offloaded} == {True}
    assert not re.findall(r"KILN\d+ declines .*", result.stderr)
    assert "MUL_MAT" in launched_ops(trace)
    return result


def launched_ops(trace):
    return {op for launch in kiln.launches(trace) for op in launch["ops"].split("+")}


def divergence(result):
    """The running mean in the table of llama-perplexity --kl-divergence, which has no summary for a short text."""
    return float(re.findall(r"^ *\d+(?: +(\S+) ± +\S+){3}", result.stdout, re.MULTILINE)[-1])
