"""Convert a Whisper checkpoint, as Hugging Face stores it, to an F16 file for whisper.cpp."""

import json
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tools.convert import read_weights

CHECKPOINT_FILES = ["config.json", "vocab.json", "model.safetensors"]
MAGIC, MOSTLY_F16 = 0x67676D6C, 1
NYQUIST_HZ, BINS = 8000, 201

HEADER = ["vocab_size"]
HEADER += ["max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"]
HEADER += ["max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers", "num_mel_bins"]

# What whisper.cpp calls each part of a name. The order matters.
RENAMED = {
    "model.": "",
    "encoder.layer_norm": "encoder.ln_post",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer": "mlp_layer",
    "layer_norm": "ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def mel_filters(count: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels (1 kHz) and logarithmic above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(NYQUIST_HZ / 1000) / step, count + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.linspace(0, NYQUIST_HZ, BINS)
    corners = [edges[i : i + 3] for i in range(count)]
    return np.array([np.interp(hertz, three, [0, 2 / (three[2] - three[0]), 0]) for three in corners], np.float32)


def read_tokens(checkpoint: Path) -> list[bytes]:
    """In the checkpoint, the characters from U+0100 on stand for the bytes that do not print."""
    hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
    ids = json.loads((checkpoint / "vocab.json").read_bytes())
    return [token.translate(dict(enumerate(hidden, 256))).encode("latin-1") for token in sorted(ids, key=ids.get)]


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def convert(checkpoint: Path, output: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    filters, tokens = mel_filters(config["num_mel_bins"]), read_tokens(checkpoint)
    with output.open("wb") as file:
        file.write(integers(MAGIC, *(config[key] for key in HEADER), MOSTLY_F16, *filters.shape) + filters.tobytes())
        file.write(integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens))
        for name, weight in read_weights(checkpoint):
            for theirs, ours in RENAMED.items():
                name = name.replace(theirs, ours)
            halved = weight.ndim > 1 and "positional" not in name
            shape = (1, len(weight)) if "conv" in name and not halved else weight.shape[::-1]
            file.write(integers(len(shape), len(name), halved, *shape) + name.encode())
            file.write(weight.astype("<f2" if halved else "<f4").tobytes())
