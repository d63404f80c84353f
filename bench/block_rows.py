"""Parts of models that no stock timing program runs alone, in the ops that their hosts use."""

from collections.abc import Callable
from ctypes import c_float
from functools import partial

from op_timer import Graph, Node

EPSILON, ZERO = c_float(1e-6), c_float(0)
PRECISE = 10  # GGML_PREC_F32


def linear(g: Graph, x: Node, inputs: int, outputs: int) -> Node:
    product = g.op("mul_mat", g.input("F16", inputs, outputs, weights=True), x)
    return g.op("add", product, g.input("F32", outputs, weights=True))


def affine(g: Graph, x: Node, *shape: int) -> Node:
    gain, bias = (g.input("F32", *shape, weights=True) for _ in range(2))
    return g.op("add", g.op("mul", x, gain), bias)


def self_attention(g: Graph, x: Node, width: int, heads: int, tokens: int, flash: bool) -> Node:
    normed, size = affine(g, g.op("norm", x, EPSILON), width), width // heads
    q, k, v = (g.op("reshape_3d", linear(g, normed, width, width), size, heads, tokens) for _ in range(3))
    q, k, scale = g.op("permute", q, 0, 2, 1, 3), g.op("permute", k, 0, 2, 1, 3), c_float(size**-0.5)
    if flash:
        k, v = (g.op("cast", side, g.types["F16"]) for side in (k, g.op("permute", v, 0, 2, 1, 3)))
        mixed = g.op("flash_attn_ext", q, k, v, None, scale, ZERO, ZERO)
        g.host.call("flash_attn_ext_set_prec", mixed, PRECISE)
    else:
        weights = g.op("soft_max_ext", g.op("mul_mat", g.op("cont", k), g.op("cont", q)), None, scale, ZERO)
        g.held += 2 * g.size(weights)
        by_head = g.op("mul_mat", g.op("cont", g.op("permute", v, 1, 2, 0, 3)), weights)
        mixed = g.op("cont", g.op("permute", by_head, 0, 2, 1, 3))
    return g.op("add", linear(g, g.op("reshape_2d", mixed, width, tokens), width, width), x)


def vision_layer(tokens: int, g: Graph) -> Node:
    """Of SigLIP 400M."""
    width, hidden = 1152, 4304
    x = self_attention(g, g.input("F32", width, tokens), width, 16, tokens, flash=True)
    widened = g.op("gelu", linear(g, affine(g, g.op("norm", x, EPSILON), width), width, hidden))
    return g.op("add", linear(g, widened, hidden, width), x)


def diffusion_attention(side: int, width: int, flash: bool, g: Graph) -> Node:
    return self_attention(g, g.input("F32", width, side * side), width, 8, side * side, flash)


def diffusion_convolutions(side: int, channels: int, g: Graph) -> Node:
    """A residual block of a U-Net."""
    x = y = g.input("F32", side, side, channels)
    for _ in range(2):
        y = g.op("silu", affine(g, g.op("group_norm", y, 32, EPSILON), 1, 1, channels))
        y = g.op("conv_2d", g.input("F16", 3, 3, channels, channels, weights=True), y, *[1] * 6)
        y = g.op("add", y, g.input("F32", 1, 1, channels, weights=True))
    return g.op("add", y, x)


# The U-Net is Stable Diffusion 1.5's, at two of its resolutions.
BLOCKS: dict[str, Callable[[Graph], Node]] = {
    "block/vision layer t729": partial(vision_layer, 729),
    "block/vision layer t4096": partial(vision_layer, 4096),
    "block/diffusion convolutions 64": partial(diffusion_convolutions, 64, 320),
    "block/diffusion convolutions 16": partial(diffusion_convolutions, 16, 1280),
    "block/diffusion attention 64": partial(diffusion_attention, 64, 320, False),
    "block/diffusion attention 32": partial(diffusion_attention, 32, 640, False),
    "block/diffusion flash attention 64": partial(diffusion_attention, 64, 320, True),
}
