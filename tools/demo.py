"""Answer a prompt with stock llama.cpp on Kiln, then name the device and the speed."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import kiln
from tools.paths import KILN, LLAMA_BIN

DEFAULT_PROMPT = "Explain in three sentences why the sky is blue."
MAX_TOKENS = 256
FLAGS = ["--jinja", "--single-turn", "--no-escape", "--no-display-prompt", "--ctx-size", "4096", "--temp", "0"]


def choose_model(given: str) -> Path:
    if not given:
        from tools.model import fetch  # its packages are installed only when no model is given

        return fetch("Q8_0")
    path = Path(given).expanduser()
    if not path.is_file():
        sys.exit(f"There is no file {path}. Set MODEL to a GGUF file, or leave it out to get SmolLM2.")
    return path


def generate(model: Path, prompt: str, tokens: int, trace: Path | None = None) -> str:
    """Returns the host's log. The text goes to standard output, except in a traced run."""
    flags = [*FLAGS, "--model", str(model), "--prompt", prompt, "--predict", str(tokens)]
    result = subprocess.run(
        kiln.on_kiln([LLAMA_BIN / "llama-completion", *flags], trace),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL if trace else None,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    if result.returncode:
        sys.exit(f"{result.stderr}\nllama-completion failed with status {result.returncode}.")
    return result.stderr


def warm_up(model: Path, prompt: str) -> None:
    """Proves that Kiln computes this model and fills its kernel cache, so the answer is timed without either cost."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.csv"
        log = generate(model, prompt, 2, trace)
        if not kiln.launches(trace):
            sys.exit(f"{log}\nKiln computed nothing. Run again with GGML_KILN_LOG=info to see why.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="", help="a GGUF file; default: SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", default="")
    args = parser.parse_args()
    devices = kiln.devices()
    if not devices:
        subprocess.run([KILN, "devices"])  # says why
        sys.exit(1)
    model, prompt = choose_model(args.model), args.prompt or DEFAULT_PROMPT

    print(f"Loading {model.name}; the first run on a device also compiles its kernels", file=sys.stderr)
    warm_up(model, prompt)
    print(f"\n> {prompt}\n", flush=True)
    log = generate(model, prompt, MAX_TOKENS)
    warnings = re.findall(r" [WE] (kiln: .*)", log)
    print(*warnings, *devices, sep="\n")
    for stage, speed in re.findall(r"(prompt )?eval time.* ([\d.]+) tokens per second", log):
        print(f"{'Prompt' if stage else 'Answer'}: {float(speed):.1f} tokens/s")


if __name__ == "__main__":
    main()
