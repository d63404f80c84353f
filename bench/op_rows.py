"""The nodes that ops.py times: each family of ops and each format, on a small shape and on large ones."""

import re
from collections.abc import Callable
from ctypes import c_float
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from block_rows import BLOCKS
from op_timer import Graph, Node

TABLE = Path(__file__).parent.parent / "kernels" / "formats" / "table.h"
FORMATS = ["F32", "F16", "BF16", "F8_E4M3", *re.findall(r"ROW\((\w+), +\w+, +SHAPE", TABLE.read_text())]
WIDTH, HIDDEN = 4096, 14336  # of an 8B model
LARGE = 3072  # rows of that width, so that a source and its result hold 100 MB
EPSILON, ONE = c_float(1e-5), c_float(1)


@dataclass(frozen=True)
class OpRow:
    name: str
    build: Callable[[Graph], Node]
    multiplies: float = 0  # if arithmetic may be the limit


def rows(g: Graph, n: int, kind: str = "F32") -> Node:
    return g.input(kind, WIDTH, n)


def image(g: Graph, n: int) -> Node:
    return g.input("F32", 64, 64, n)


def mamba(g: Graph, tokens: int) -> Node:
    state, steps, rates = g.input("F32", 128, 64, 64), g.input("F32", 64, tokens), g.input("F32", 1, 64)
    keys, queries = g.input("F32", 128, 1, tokens), g.input("F32", 128, 1, tokens)
    return g.op("ssm_scan", state, g.input("F32", 64, 64, tokens), steps, rates, keys, queries, g.indices(1, 1), 1)


def delta_net(g: Graph, tokens: int) -> Node:
    heads = [g.input("F32", size, 32, tokens) for size in (128, 128, 128, 1, 1)]
    return g.op("gated_delta_net", *heads, g.state(128, 32), 1)


def indexer(g: Graph, tokens: int) -> Node:
    queries, keys = g.input("F32", 128, 64, tokens), g.input("F16", 128, 1, 4096)
    return g.op("lightning_indexer", queries, keys, g.input("F32", 64, tokens), g.input("F16", 4096, tokens))


# Each takes 1 or LARGE. These are bound by memory.
STREAMED: dict[str, Callable[[Graph, int], Node]] = {
    "map/add": lambda g, n: g.op("add", rows(g, n), rows(g, n)),
    "map/add F16": lambda g, n: g.op("add", rows(g, n, "F16"), rows(g, n, "F16")),
    "map/mul by a row": lambda g, n: g.op("mul", rows(g, n), rows(g, 1)),
    "map/gelu": lambda g, n: g.op("gelu", rows(g, n)),
    "map/swiglu": lambda g, n: g.op("swiglu", rows(g, n)),
    "map/cast to F16": lambda g, n: g.op("cast", rows(g, n), g.types["F16"]),
    "map/cont transposed": lambda g, n: g.op("cont", g.op("transpose", rows(g, n))),
    "map/cont permuted": lambda g, n: g.op("cont", g.op("permute", g.input("F32", 128, 32, n), 0, 2, 1, 3)),
    "map/repeat": lambda g, n: g.op("repeat_4d", rows(g, 1), WIDTH, 2 * n, 1, 1),
    "rows/rms_norm": lambda g, n: g.op("rms_norm", rows(g, n), EPSILON),
    "rows/rms_norm of heads": lambda g, n: g.op("rms_norm", g.input("F32", 128, 32 * n), EPSILON),
    "rows/norm": lambda g, n: g.op("norm", rows(g, n), EPSILON),
    "rows/soft_max": lambda g, n: g.op("soft_max", rows(g, n)),
    "rows/soft_max of logits": lambda g, n: g.op("soft_max", g.input("F32", 32 * WIDTH, -(-n // 32))),
    "rows/sum_rows": lambda g, n: g.op("sum_rows", rows(g, 2 * n)),
    "regrouped/sum": lambda g, n: g.op("sum", rows(g, 2 * n)),
    "regrouped/argmax of logits": lambda g, n: g.op("argmax", g.input("F32", 32 * WIDTH, -(-n // 16))),
    "regrouped/group_norm": lambda g, n: g.op("group_norm", image(g, max(n, 32)), 32, EPSILON),
    "paired/rms_norm_back": lambda g, n: g.op("rms_norm_back", rows(g, n), rows(g, n), EPSILON),
    "scan/cumsum": lambda g, n: g.op("cumsum", rows(g, n)),
    "rope/pairs": lambda g, n: g.op("rope", g.input("F32", 128, 32, n), g.indices(n, n), 128, 0),
    "rope/halves": lambda g, n: g.op("rope", g.input("F32", 128, 32, n), g.indices(n, n), 128, 2),
    "gather/concat": lambda g, n: g.op("concat", rows(g, n), g.input("F32", 64, n), 0),
    "gather/pad": lambda g, n: g.op("pad", image(g, n), 1, 1, 0, 0),
    "gather/upscale": lambda g, n: g.op("upscale", image(g, -(-n // 2)), 2, 0),
    "patch/pool_2d": lambda g, n: g.op("pool_2d", image(g, 2 * n), 0, 2, 2, 2, 2, c_float(0), c_float(0)),
    "patch/ssm_conv": lambda g, n: g.op("ssm_conv", g.input("F32", n + 3, WIDTH), g.input("F32", 4, WIDTH)),
    "patch/depthwise": lambda g, n: g.op("conv_2d_dw_direct", g.input("F32", 3, 3, 1, n), image(g, n), *[1] * 6),
    "patch/im2col": lambda g, n: g.op(
        "im2col", g.input("F16", 3, 3, -(-n // 3)), image(g, -(-n // 3)), *[1] * 7, g.types["F16"]
    ),
}

# Each takes 1 or 512 tokens.
BY_TOKENS: dict[str, Callable[[Graph, int], Node]] = {
    "sort/argsort of experts": lambda g, n: g.op("argsort", g.input("F32", 256, n), 1),
    "sort/argsort of logits": lambda g, n: g.op("argsort", g.input("F32", 32 * WIDTH, -(-n // 64)), 1),
    "sort/top_k of logits": lambda g, n: g.op("top_k", g.input("F32", 32 * WIDTH, -(-n // 64)), 40),
    "recurrence/ssm_scan": mamba,
    "recurrence/gated_delta_net": delta_net,
    "recurrence/rwkv_wkv7": lambda g, n: g.op(
        "rwkv_wkv7", *(g.input("F32", 64, 64, n) for _ in range(6)), g.input("F32", 64 * 64 * 64)
    ),
    "solve/solve_tri": lambda g, n: g.op("solve_tri", g.input("F32", 64, 64, n), g.input("F32", 64, 64, n), 1, 1, 0),
    "balance/dsv4_hc_comb": lambda g, n: g.op(
        "dsv4_hc_comb", g.input("F32", 24, n), g.input("F32", 3), g.input("F32", 24), EPSILON, 20
    ),
    "indexer/lightning_indexer": indexer,
}


def product(kind: str, depth: int, height: int, tokens: int, g: Graph) -> Node:
    return g.op("mul_mat", g.input(kind, depth, height, weights=True), g.input("F32", depth, tokens))


def experts(kind: str, tokens: int, g: Graph) -> Node:
    stack = g.input(kind, 2048, 768, 128, weights=True, read=min(8 * tokens / 128, 1))
    return g.op("mul_mat_id", stack, g.input("F32", 2048, 1, tokens), g.indices(128, 8, tokens))


def lookup(kind: str, n: int, g: Graph) -> Node:
    return g.op("get_rows", rows(g, n, kind), g.indices(n, n))


def cache_write(kind: str, n: int, g: Graph) -> Node:
    return g.op("set_rows", g.input(kind, WIDTH, n, read=0), rows(g, n), g.indices(n, n))


def attention(kind: str, size: int, tokens: int, keys: int, g: Graph) -> Node:
    cache = [g.op("permute", g.input(kind, size, 8, keys), 0, 2, 1, 3) for _ in "kv"]
    queries = g.op("permute", g.input("F32", size, 32, tokens), 0, 2, 1, 3)
    return g.op("flash_attn_ext", queries, *cache, g.input("F16", keys, tokens), ONE, c_float(0), c_float(0))


def convolution(side: int, channels: int, g: Graph) -> Node:
    kernel = g.input("F16", 3, 3, channels, channels)
    return g.op("conv_2d_direct", kernel, g.input("F32", side, side, channels), *[1] * 6)


def outer_product(size: int, g: Graph) -> Node:
    return g.op("out_prod", g.input("F32", size, size), g.input("F32", size, size))


def sized(build: Callable[[Graph, int], Node], n: int) -> Callable[[Graph], Node]:
    return lambda g: build(g, n)


def all_rows() -> list[OpRow]:
    found = [OpRow(name, build) for name, build in BLOCKS.items()]
    for table, large in (STREAMED, LARGE), (BY_TOKENS, 512):
        for name, build in table.items():
            found += [OpRow(f"{name} small", sized(build, 1)), OpRow(f"{name} large", sized(build, large))]
    for size, side, channels in ("small", 16, 32), ("large", 64, 320):
        found.append(OpRow(f"patch/conv_2d {size}", partial(convolution, side, channels), 9 * (side * channels) ** 2))
        found.append(OpRow(f"outer/out_prod {size}", partial(outer_product, 4 * channels), (4 * channels) ** 3))
    for kind in "F16", "Q8_0", "Q4_0":
        found.append(OpRow(f"map/set_rows {kind} small", partial(cache_write, kind, 1)))
        found.append(OpRow(f"map/set_rows {kind} large", partial(cache_write, kind, 2 * LARGE)))
        found.append(OpRow(f"attention/{kind} small", partial(attention, kind, 128, 1, 256)))
        for head, tokens, keys in (128, 1, 32768), (64, 512, 4096), (128, 512, 4096), (256, 512, 4096):
            name, build_attention = f"d{head} t{tokens} n{keys}", partial(attention, kind, head, tokens, keys)
            found.append(OpRow(f"attention/{kind} {name}", build_attention, 2 * 32 * head * tokens * keys))
    for kind in FORMATS:
        found.append(OpRow(f"map/get_rows {kind} large", partial(lookup, kind, 2 * LARGE)))
        found.append(OpRow(f"product/{kind} small", partial(product, kind, 1024, 1024, 1)))
        for tokens in 1, 8, 512:
            gate_and_up = partial(product, kind, WIDTH, 2 * HIDDEN, tokens)
            found.append(OpRow(f"product/{kind} t{tokens}", gate_and_up, WIDTH * 2 * HIDDEN * tokens))
        for tokens in 1, 512:
            found.append(OpRow(f"experts/{kind} t{tokens}", partial(experts, kind, tokens), 2048 * 768 * 8 * tokens))
    return sorted(found, key=lambda row: row.name.partition("/")[0])
