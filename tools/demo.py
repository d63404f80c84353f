"""Answer a prompt with stock llama.cpp on Kiln, then name the device and the speed."""

import argparse
import os
import re
import subprocess
import sys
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


def generate(model: Path, prompt: str, tokens: int, stdout: int | None = None) -> str:
    """Returns the host's log. Its plans prove that Kiln computed; a trace would too, but needs kernels of its own."""
    flags = [*FLAGS, "--verbosity", "4", "--model", str(model), "--prompt", prompt, "--predict", str(tokens)]
    result = subprocess.run(
        kiln.on_kiln([LLAMA_BIN / "llama-completion", *flags]),
        env=os.environ | {"GGML_KILN_LOG": "info"},
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
        errors="replace",
    )
    if result.returncode:
        errors = re.findall(r"^[\d.]+ E (.*)", result.stderr, re.MULTILINE) or [result.stderr]
        sys.exit("\n".join([*dict.fromkeys(errors), f"llama-completion failed with status {result.returncode}."]))
    if "kiln: planned" not in result.stderr:
        sys.exit(f"{result.stderr}\nKiln computed nothing; the log above says where the model ran.")
    return result.stderr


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
    generate(model, prompt, 2, subprocess.DEVNULL)  # so that the answer is timed without the compiles
    print(f"\n> {prompt}\n", flush=True)
    log = generate(model, prompt, MAX_TOKENS)
    warnings = re.findall(r" [WE] (kiln: .*)", log)
    print(*warnings, *devices, sep="\n")
    for stage, speed in re.findall(r"(prompt )?eval time.* ([\d.]+) tokens per second", log):
        print(f"{'Prompt' if stage else 'Answer'}: {float(speed):.1f} tokens/s")


if __name__ == "__main__":
    main()
