"""Put real models into .deps/models. They are converted here, unless SmolLM2's publisher has the file."""

import argparse
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from tools import convert, convert_whisper
from tools.paths import CACHE, LLAMA_BIN, MODELS, WHISPER_BIN

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
WHISPER = "openai/whisper-tiny"


def download(repository: str, file: str) -> Path:
    return Path(hf_hub_download(repository, file, local_dir=CACHE / repository))


def create(mix: str, model: str, output: Path) -> None:
    if mix == "F16":
        print(f"Downloading {model} and converting it", file=sys.stderr)
        converter = convert_whisper if model == WHISPER else convert
        files = [download(model, file) for file in converter.CHECKPOINT_FILES]
        converter.convert(files[0].parent, output)
        return
    source = fetch("F16", model)
    print(f"Quantizing {model} to {mix}", file=sys.stderr)
    program = WHISPER_BIN / "whisper-quantize" if model == WHISPER else LLAMA_BIN / "llama-quantize"
    result = subprocess.run([program, source, output, mix.lower()], capture_output=True)
    if result.returncode:
        sys.exit(f"{program.name} failed:\n{result.stderr.decode(errors='replace')}")


def published(model: str, file: str) -> Path | None:
    try:
        return download(f"{model}-GGUF", file) if model == SMOLLM else None
    except (EntryNotFoundError, HfHubHTTPError):
        print(f"The publisher's {file} is not available; making it here", file=sys.stderr)
        return None


def fetch(mix: str, model: str = SMOLLM) -> Path:
    """Returns the file, which appears only when complete, so that an interrupted run can be repeated."""
    path = MODELS / f"{Path(model).name}-{mix}.{'bin' if model == WHISPER else 'gguf'}".lower()
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        if not (staged := published(model, path.name)):
            staged = path.with_suffix(".partial")
            create(mix, model, staged)
        staged.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=[SMOLLM, GPT2, MINILM, WHISPER], default=SMOLLM)
    parser.add_argument("mixes", nargs="+", help="F16, or a type that the host's quantizer knows")
    arguments = parser.parse_args()
    for mix in arguments.mixes:
        fetch(mix, arguments.model)


if __name__ == "__main__":
    main()
