"""Convert a checkpoint of SmolLM2, GPT-2 or a BERT sentence encoder, as Hugging Face stores it, to an F16 GGUF file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from numpy.typing import NDArray

CHECKPOINT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]

Config = dict[str, Any]
Weight = NDArray[np.float32]


def read_weights(checkpoint: Path) -> Iterator[tuple[str, Weight]]:
    # As raw bytes, because numpy has no BF16.
    for name, tensor in sorted(safetensors.deserialize((checkpoint / "model.safetensors").read_bytes())):
        raw = np.frombuffer(tensor["data"], np.uint8)
        if not tensor["dtype"].startswith("I"):
            yield name, gguf.dequantize(raw, gguf.GGMLQuantizationType[tensor["dtype"]]).reshape(tensor["shape"])


def add_shape(writer: gguf.GGUFWriter, layers: int, context: int, width: int, hidden: int, heads: int) -> None:
    writer.add_block_count(layers)
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_head_count(heads)


def add_usual_shape(writer: gguf.GGUFWriter, config: Config) -> None:
    keys = "num_hidden_layers", "max_position_embeddings", "hidden_size", "intermediate_size", "num_attention_heads"
    add_shape(writer, *(config[key] for key in keys))


def add_tokens(writer: gguf.GGUFWriter, checkpoint: Path, word_pieces: bool = False) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    if word_pieces:  # the checkpoint marks the pieces that continue a word; GGUF marks those that start one
        tokens = [t if t in special else t[2:] if t.startswith("##") else f"\u2581{t}" for t in tokens]
    writer.add_tokenizer_model("bert" if word_pieces else "gpt2")
    writer.add_token_list(tokens)
    if not word_pieces:  # for which the host assumes the usual special ids
        gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)  # merges, special ids, template


def pair_rotated_rows(weight: Weight, heads: int) -> Weight:
    """The checkpoint's rope turns row i of a head with row i + half; GGUF's llama turns neighbours."""
    rows = np.arange(len(weight)).reshape(heads, 2, -1).transpose(0, 2, 1)
    return weight[rows.ravel()]


def llama(writer: gguf.GGUFWriter, checkpoint: Path, config: Config) -> Iterator[tuple[str, Weight]]:
    add_usual_shape(writer, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_pre("smollm")
    writer.add_add_bos_token(False)  # the chat template opens with it
    add_tokens(writer, checkpoint)
    rotated_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in read_weights(checkpoint):
        heads = rotated_heads.get(name.split(".")[-2])
        yield name, pair_rotated_rows(weight, heads) if heads else weight


def gpt2(writer: gguf.GGUFWriter, checkpoint: Path, config: Config) -> Iterator[tuple[str, Weight]]:
    add_shape(writer, config["n_layer"], config["n_ctx"], config["n_embd"], 4 * config["n_embd"], config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_pre("gpt-2")
    add_tokens(writer, checkpoint)
    for name, weight in read_weights(checkpoint):
        if not name.endswith(".attn.bias"):  # the causal mask
            yield name, weight.T if ".c_" in name else weight  # its layers store a row for each input


def bert(writer: gguf.GGUFWriter, checkpoint: Path, config: Config) -> Iterator[tuple[str, Weight]]:
    add_usual_shape(writer, config)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    add_tokens(writer, checkpoint, word_pieces=True)
    return ((name, weight) for name, weight in read_weights(checkpoint) if not name.startswith("pooler."))


def write(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def convert(checkpoint: Path, output: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    architecture = config["model_type"]
    writer = gguf.GGUFWriter(output, architecture)
    writer.add_name(checkpoint.name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    layers = config.get("n_layer") or config["num_hidden_layers"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], layers)
    for source, weight in {"llama": llama, "gpt2": gpt2, "bert": bert}[architecture](writer, checkpoint, config):
        layer, kind = source.rsplit(".", 1)
        halved = weight.ndim > 1 and names[layer] not in ("position_embd", "token_types")  # these are added as they are
        writer.add_tensor(f"{names[layer]}.{kind}", np.ascontiguousarray(weight, np.float16 if halved else np.float32))
    write(writer)
