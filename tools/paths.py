"""Where the Makefile leaves things."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
KILN = ROOT / "build" / "kiln"
DIST = ROOT / "build" / "dist"
DEPS = ROOT / ".deps"
CACHE = DEPS / "cache"
MODELS = DEPS / "models"
LLAMA_BIN = DEPS / "llama" / "bin"
WHISPER_BIN = DEPS / "whisper" / "bin"
