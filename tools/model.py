"""Put SmolLM2-135M-Instruct into .deps/models: the publisher's GGUF if it can be had, else one converted here."""

import argparse
import subprocess
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

from tools.convert import CHECKPOINT_FILES, convert
from tools.paths import CACHE, LLAMA_BIN, MODELS

NAME = "SmolLM2-135M-Instruct"
REPOSITORY = f"HuggingFaceTB/{NAME}"


def download(repository: str, file: str) -> Path:
    return Path(hf_hub_download(repository, file, local_dir=CACHE / repository))


def create(mix: str, output: Path) -> None:
    if mix == "F16":
        print(f"Downloading {REPOSITORY} and converting it to GGUF", file=sys.stderr)
        files = [download(REPOSITORY, file) for file in CHECKPOINT_FILES]
        convert(files[0].parent, NAME, output)
        return
    source = fetch("F16")
    print(f"Quantizing {NAME} to {mix}", file=sys.stderr)
    result = subprocess.run([LLAMA_BIN / "llama-quantize", source, output, mix], capture_output=True)
    if result.returncode:
        sys.exit(f"llama-quantize failed:\n{result.stderr.decode(errors='replace')}")


def fetch(mix: str) -> Path:
    """Returns the file, which appears only when complete, so that an interrupted run can be repeated."""
    path = MODELS / f"{NAME}-{mix}.gguf".lower()
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        try:
            staged = download(f"{REPOSITORY}-GGUF", path.name)
        except (EntryNotFoundError, HfHubHTTPError):
            print(f"The publisher's {path.name} is not available; making it here", file=sys.stderr)
            staged = path.with_suffix(".partial")
            create(mix, staged)
        staged.rename(path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mixes", nargs="+", help="F16, or a type that llama-quantize knows")
    for mix in parser.parse_args().mixes:
        fetch(mix)


if __name__ == "__main__":
    main()
