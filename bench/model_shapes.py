"""The sizes of published models, and the tensors and keys that a host expects in their files."""

from collections.abc import Iterator
from dataclasses import dataclass, field

SUPER_BLOCK = 256
# What stands in for a format of super-blocks where a row is not a whole number of them.
NARROW_KINDS = {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0"} | dict.fromkeys(
    ("IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_XS"), "IQ4_NL"
)
# A mix's format for most matrices, and for the values and the down projection of its wide layers.
MIXES = {
    "Q4_K_M": ("Q4_K", "Q6_K"),
    "Q5_K_M": ("Q5_K", "Q6_K"),
    "IQ2_M": ("IQ2_S", "IQ3_S"),
    "IQ3_M": ("IQ3_S", "Q4_K"),
}
Value = str | float | int | list[str] | list[int]
Tensor = tuple[str, tuple[int, ...], str]  # name, shape (row length first), type


@dataclass(frozen=True)
class Recurrent:
    """Delta-net or Mamba 2 layers. Of every `period` layers, number `attention_at` has attention instead."""

    inner: int
    heads: int
    groups: int
    period: int = 1
    attention_at: int = -1
    state: int = 128
    taps: int = 4


@dataclass(frozen=True)
class Latent:
    """Attention whose cache holds one compressed row for all heads, followed by a part that is roped."""

    query_rank: int
    rank: int
    rope: int
    dense_layers: int = 1


@dataclass(frozen=True)
class Llm:
    arch: str
    layers: int
    embd: int
    ff: int
    heads: int
    kv_heads: int
    head_dim: int
    vocab: int
    tied: bool = False
    experts: int = 0
    experts_used: int = 0
    expert_ff: int = 0  # where it is not ff
    shared_ff: int = 0
    recurrent: Recurrent | None = None
    latent: Latent | None = None
    keys: dict[str, Value] = field(default_factory=dict)

    def attends(self, layer: int) -> bool:
        return not self.recurrent or layer % self.recurrent.period == self.recurrent.attention_at


@dataclass(frozen=True)
class Whisper:
    state: int
    heads: int
    audio_layers: int
    text_layers: int
    mels: int
    vocab: int


QWEN35_KEYS: dict[str, Value] = {"rope.dimension_count": 64, "rope.dimension_sections": [11, 11, 10, 0]}
RWKV_RANKS = {"w": ("decay", 96), "a": ("iclr", 96), "v": ("value_residual_mix", 64), "g": ("gate", 256)}
BERT_CONTEXT = 512

MODELS: dict[str, Llm | Whisper] = {
    "llama-tiny": Llm("llama", 4, 256, 768, 4, 2, 64, 4096),
    "qwen2-tiny": Llm("qwen2", 4, 256, 768, 4, 2, 64, 4096),
    "qwen3-tiny": Llm("qwen3", 4, 256, 768, 4, 2, 128, 4096, tied=True),
    "smollm-tiny": Llm("llama", 4, 576, 1536, 9, 3, 64, 4096, tied=True),
    "smollm-135m": Llm("llama", 30, 576, 1536, 9, 3, 64, 49152, tied=True),
    "llama-1b": Llm("llama", 16, 2048, 8192, 32, 8, 64, 128256, tied=True),
    "llama-3b": Llm("llama", 28, 3072, 8192, 24, 8, 128, 128256, tied=True),
    "llama-8b": Llm("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "phi-4": Llm("phi3", 40, 5120, 17920, 40, 10, 128, 100352),
    "qwen3-0.6b": Llm("qwen3", 28, 1024, 3072, 16, 8, 128, 151936, tied=True),
    "qwen3-4b": Llm("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, tied=True),
    "qwen3-30b-a3b": Llm("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, experts=128, experts_used=8),
    "gpt-oss-20b": Llm("gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, experts=32, experts_used=4,
                       keys={"attention.sliding_window": 128}),
    "mistral-24b": Llm("llama", 40, 5120, 32768, 32, 8, 128, 131072),
    "gemma3-4b": Llm("gemma3", 34, 2560, 10240, 8, 4, 256, 262208, tied=True, keys={"attention.sliding_window": 1024}),
    "qwen3.5-4b": Llm("qwen35", 32, 2560, 9216, 16, 4, 256, 248320, tied=True,
                      recurrent=Recurrent(4096, 32, 16, 4, 3), keys=QWEN35_KEYS),
    "qwen3.5-35b-a3b": Llm("qwen35moe", 40, 2048, 512, 16, 2, 256, 248320, experts=256, experts_used=8, shared_ff=512,
                           recurrent=Recurrent(4096, 32, 16, 4, 3), keys=QWEN35_KEYS),
    "glm-4.7-flash": Llm("deepseek2", 47, 2048, 10240, 20, 1, 256, 154880, experts=64, experts_used=4, expert_ff=1536,
                         shared_ff=1536, latent=Latent(768, 512, 64),
                         keys={"expert_shared_count": 1, "expert_gating_func": 2, "expert_weights_norm": True,
                               "expert_weights_scale": 1.8}),
    "mamba2-2.7b": Llm("mamba2", 64, 2560, 0, 80, 0, 0, 50288, tied=True, recurrent=Recurrent(5120, 80, 1)),
    "granite-4-h-micro": Llm("granitehybrid", 40, 2048, 8192, 32, 8, 64, 100352, tied=True,
                             recurrent=Recurrent(4096, 64, 1, 10, 5),
                             keys={"embedding_scale": 12.0, "residual_scale": 0.22, "logit_scale": 8.0,
                                   "attention.scale": 0.015625, "rope.scaling.finetuned": False}),
    "rwkv7-1.5b": Llm("rwkv7", 24, 2048, 8192, 0, 0, 0, 65536,
                      keys={"wkv.head_size": 64} | {f"attention.{k}_lora_rank": n for k, n in RWKV_RANKS.values()}),
    "bert-large": Llm("bert", 24, 1024, 4096, 16, 16, 64, 30522, tied=True,
                      keys={"context_length": BERT_CONTEXT, "attention.causal": False, "pooling_type": 2}),
    "whisper-tiny": Whisper(384, 6, 4, 4, 80, 51865),
    "whisper-base": Whisper(512, 8, 6, 6, 80, 51865),
    "whisper-large-v3-turbo": Whisper(1280, 20, 32, 4, 128, 51866),
}  # fmt: skip


@dataclass(frozen=True)
class Kinds:
    """The formats of one layer's matrices."""

    body: str
    values: str
    up: str
    down: str


def matrix(name: str, shape: tuple[int, ...], kind: str, bias: bool = False) -> Iterator[Tensor]:
    yield f"{name}.weight", shape, NARROW_KINDS.get(kind, kind) if shape[0] % SUPER_BLOCK else kind
    if bias:
        yield f"{name}.bias", shape[1:], "F32"


def vectors(length: int, *names: str, bias: bool = False) -> Iterator[Tensor]:
    for name in names:
        yield f"{name}.weight", (length,), "F32"
        if bias:
            yield f"{name}.bias", (length,), "F32"


def attention(m: Llm, kinds: Kinds) -> Iterator[Tensor]:
    q, kv = m.heads * m.head_dim, m.kv_heads * m.head_dim
    bias = m.arch in ("qwen2", "gpt-oss", "bert")
    if m.arch == "phi3":
        yield from matrix("attn_qkv", (m.embd, q + 2 * kv), kinds.values)
    else:
        gated = m.arch.startswith("qwen35")  # each head's query is followed by the gate of its result
        yield from matrix("attn_q", (m.embd, 2 * q if gated else q), kinds.body, bias)
        yield from matrix("attn_k", (m.embd, kv), kinds.body, bias)
        yield from matrix("attn_v", (m.embd, kv), kinds.values, bias)
    yield from matrix("attn_output", (q, m.embd), kinds.body, bias and m.arch != "qwen2")
    if m.arch.startswith(("qwen3", "gemma3")):
        yield from vectors(m.head_dim, "attn_q_norm", "attn_k_norm")
    if m.arch == "gpt-oss":
        yield from vectors(m.heads, "attn_sinks")


def latent_attention(m: Llm, latent: Latent, kinds: Kinds) -> Iterator[Tensor]:
    yield from matrix("attn_q_a", (m.embd, latent.query_rank), kinds.body)
    yield from vectors(latent.query_rank, "attn_q_a_norm")
    yield from matrix("attn_q_b", (latent.query_rank, m.heads * m.head_dim), kinds.body)
    yield from matrix("attn_kv_a_mqa", (m.embd, latent.rank + latent.rope), kinds.body)
    yield from vectors(latent.rank, "attn_kv_a_norm")
    yield from matrix("attn_k_b", (m.head_dim - latent.rope, latent.rank, m.heads), kinds.body)
    yield from matrix("attn_v_b", (latent.rank, m.head_dim, m.heads), kinds.body)
    yield from matrix("attn_output", (m.heads * m.head_dim, m.embd), kinds.body)


def recurrence(m: Llm, r: Recurrent, kinds: Kinds) -> Iterator[Tensor]:
    channels = r.inner + 2 * r.groups * r.state
    yield "ssm_conv1d.weight", (r.taps, channels), "F32"
    yield "ssm_dt.bias", (r.heads,), "F32"
    if m.arch.startswith("qwen35"):
        yield from matrix("attn_qkv", (m.embd, channels), kinds.values)
        yield from matrix("attn_gate", (m.embd, r.inner), kinds.body)
        yield from matrix("ssm_alpha", (m.embd, r.heads), kinds.body)
        yield from matrix("ssm_beta", (m.embd, r.heads), kinds.body)
        yield "ssm_a", (r.heads,), "F32"
        yield from vectors(r.state, "ssm_norm")
    else:
        yield from matrix("ssm_in", (m.embd, r.inner + channels + r.heads), kinds.body)
        yield "ssm_conv1d.bias", (channels,), "F32"
        yield "ssm_a", (1, r.heads), "F32"
        yield "ssm_d", (1, r.heads), "F32"
        yield "ssm_norm.weight", (r.inner // r.groups, r.groups), "F32"
    yield from matrix("ssm_out", (r.inner, m.embd), kinds.body)


def feed_forward(m: Llm, suffix: str, width: int, kinds: Kinds, *stack: int) -> Iterator[Tensor]:
    bias = m.arch in ("gpt-oss", "bert")
    if m.arch not in ("phi3", "bert"):
        yield from matrix("ffn_gate" + suffix, (m.embd, width, *stack), kinds.up, bias)
    yield from matrix("ffn_up" + suffix, (m.embd, 2 * width if m.arch == "phi3" else width, *stack), kinds.up, bias)
    yield from matrix("ffn_down" + suffix, (width, m.embd, *stack), kinds.down, bias)


def experts(m: Llm, kinds: Kinds) -> Iterator[Tensor]:
    yield from feed_forward(m, "_exps", m.expert_ff or m.ff, kinds, m.experts)
    yield from matrix("ffn_gate_inp", (m.embd, m.experts), "F32", m.arch == "gpt-oss")
    if m.shared_ff:
        yield from feed_forward(m, "_shexp", m.shared_ff, kinds)
    if m.arch == "qwen35moe":
        yield from vectors(m.embd, "ffn_gate_inp_shexp")
    if m.arch == "deepseek2":
        yield "exp_probs_b.bias", (m.experts,), "F32"


def rwkv_layer(m: Llm, index: int, kinds: Kinds) -> Iterator[Tensor]:
    yield from vectors(m.embd, "attn_norm", "attn_norm_2", "time_mix_ln", bias=True)
    yield from vectors(m.embd, *(f"time_mix_{part}" for part in ("w0", "a0", "v0", "k_k", "k_a", "r_k")))
    for letter in RWKV_RANKS:
        rank = RWKV_RANKS["a" if letter == "v" and index == 0 else letter][1]
        yield from matrix(f"time_mix_{letter}1", (m.embd, rank), "F16")
        yield from matrix(f"time_mix_{letter}2", (rank, m.embd), "F16")
    yield "time_mix_lerp_fused.weight", (m.embd, 1, 1, 6), "F32"
    yield "channel_mix_lerp_k.weight", (m.embd, 1, 1), "F32"
    for part in ("key", "value", "receptance", "output"):
        yield from matrix(f"time_mix_{part}", (m.embd, m.embd), kinds.body)
    yield from matrix("channel_mix_key", (m.embd, m.ff), kinds.body)
    yield from matrix("channel_mix_value", (m.ff, m.embd), kinds.body)


LAYER_NORMS = {
    "bert": ("attn_output_norm", "layer_output_norm"),
    "gemma3": ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"),
    "mamba2": ("attn_norm",),
    **dict.fromkeys(("gpt-oss", "qwen35", "qwen35moe"), ("attn_norm", "post_attention_norm")),
}


def transformer_layer(m: Llm, index: int, kinds: Kinds) -> Iterator[Tensor]:
    if m.latent:
        yield from latent_attention(m, m.latent, kinds)
    elif m.recurrent and not m.attends(index):
        yield from recurrence(m, m.recurrent, kinds)
    else:
        yield from attention(m, kinds)
    if m.experts and index >= (m.latent.dense_layers if m.latent else 0):
        yield from experts(m, kinds)
    elif m.ff:
        yield from feed_forward(m, "", m.ff, kinds)
    yield from vectors(m.embd, *LAYER_NORMS.get(m.arch, ("attn_norm", "ffn_norm")), bias=m.arch == "bert")


def llm_tensors(m: Llm, mix: str) -> Iterator[Tensor]:
    up, wide = MIXES.get(mix, (mix, ""))
    body = "Q8_0" if mix == "MXFP4" else up
    head = body if body in ("F32", "F16", "BF16", "Q8_0") else "Q6_K"

    yield from matrix("token_embd", (m.embd, m.vocab), head if m.tied else body)
    if m.arch == "bert":
        yield from matrix("token_types", (m.embd, 2), "F32")
        yield from matrix("position_embd", (m.embd, BERT_CONTEXT), "F32")
    else:
        yield from vectors(m.embd, "output_norm", bias=m.arch == "rwkv7")
    if m.arch in ("bert", "rwkv7"):
        yield from vectors(m.embd, "token_embd_norm", bias=True)
    if not m.tied:
        yield from matrix("output", (m.embd, m.vocab), head)
    layer = rwkv_layer if m.arch == "rwkv7" else transformer_layer
    for i in range(m.layers):
        eighth = m.layers // 8
        is_wide = wide and (i < eighth or i >= 7 * m.layers // 8 or (i - eighth) % 3 == 2)
        kinds = Kinds(body, wide, up, wide) if is_wide else Kinds(body, body, up, up)
        yield from ((f"blk.{i}.{name}", shape, kind) for name, shape, kind in layer(m, i, kinds))


def llm_keys(m: Llm) -> dict[str, Value]:
    """The hyperparameters, named without the architecture's prefix."""
    keys: dict[str, Value] = {
        "context_length": 131072,
        "embedding_length": m.embd,
        "block_count": m.layers,
        "vocab_size": m.vocab,
        "feed_forward_length": m.ff,
        "attention.head_count": m.heads,
        "attention.head_count_kv": m.kv_heads,
        "attention.key_length": m.head_dim,
        "attention.value_length": m.head_dim,
        "rope.dimension_count": m.head_dim,
        "rope.freq_base": 500000.0,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    if m.experts:
        keys |= {
            "expert_count": m.experts,
            "expert_used_count": m.experts_used,
            "expert_feed_forward_length": m.expert_ff or m.ff,
            "expert_shared_feed_forward_length": m.shared_ff,
        }
    if r := m.recurrent:
        keys |= {
            "ssm.conv_kernel": r.taps,
            "ssm.inner_size": r.inner,
            "ssm.state_size": r.state,
            "ssm.time_step_rank": r.heads,
            "ssm.group_count": r.groups,
        }
    if m.arch == "granitehybrid":
        keys["attention.head_count_kv"] = [m.kv_heads if m.attends(i) else 0 for i in range(m.layers)]
    if latent := m.latent:
        keys |= {
            "leading_dense_block_count": latent.dense_layers,
            "attention.q_lora_rank": latent.query_rank,
            "attention.kv_lora_rank": latent.rank,
            "attention.key_length": latent.rank + latent.rope,
            "attention.value_length": latent.rank,
            "attention.key_length_mla": m.head_dim,
            "attention.value_length_mla": m.head_dim,
            "rope.dimension_count": latent.rope,
        }
    return keys | m.keys


def whisper_tensors(m: Whisper, kind: str) -> Iterator[Tensor]:
    def norm(name: str) -> list[Tensor]:
        return [(f"{name}.weight", (m.state,), "F32"), (f"{name}.bias", (m.state,), "F32")]

    def linear(name: str, inputs: int, outputs: int) -> list[Tensor]:
        bias = [] if name.endswith(".key") else [(f"{name}.bias", (outputs,), "F32")]
        return [(f"{name}.weight", (inputs, outputs), kind), *bias]

    yield "encoder.positional_embedding", (m.state, 1500), "F32"
    yield "decoder.positional_embedding", (m.state, 448), "F32"
    yield "decoder.token_embedding.weight", (m.state, m.vocab), kind
    yield from norm("encoder.ln_post") + norm("decoder.ln")
    for conv, inputs in (("conv1", m.mels), ("conv2", m.state)):
        yield f"encoder.{conv}.weight", (3, inputs, m.state), "F16"
        yield f"encoder.{conv}.bias", (1, m.state), "F32"
    for side, layers, attentions in (
        ("encoder", m.audio_layers, ["attn"]),
        ("decoder", m.text_layers, ["attn", "cross_attn"]),
    ):
        for block in (f"{side}.blocks.{i}" for i in range(layers)):
            yield from norm(f"{block}.mlp_ln")
            yield from linear(f"{block}.mlp.0", m.state, 4 * m.state) + linear(f"{block}.mlp.2", 4 * m.state, m.state)
            for attention in attentions:
                yield from norm(f"{block}.{attention}_ln")
                for part in ("query", "key", "value", "out"):
                    yield from linear(f"{block}.{attention}.{part}", m.state, m.state)
