"""Running stock llama.cpp programs, and checking where they computed."""

import os
import subprocess

from tools import kiln
from tools.model import fetch
from tools.paths import LLAMA_BIN

TIMEOUT_S = 300
LAYERS = 30
QUESTION, ANSWER = "What is the capital of France?", "Paris"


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
