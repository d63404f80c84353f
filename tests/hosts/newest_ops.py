"""Compares Kiln with the CPU backend on what ggml 1.0 added. The C suite's host is too old to make these nodes."""

import ctypes
from ctypes import c_bool, c_float, c_int64, c_size_t, c_void_p

import llama_cpp
import numpy as np

F32, I32 = 0, 26
ADJACENT, HALVES = 0, 2


class ContextParameters(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_allocation", c_bool))


def call(name, *arguments):
    function = llama_cpp.llama_cpp._lib[f"ggml_{name}"]
    function.restype = c_void_p
    return c_void_p(function(*(c_float(a) if isinstance(a, float) else a for a in arguments)))


def compute(device, build):
    context = call("init", ContextParameters(1 << 20, None, True))
    random, inputs = np.random.default_rng(0), []

    def tensor(*extents, integers=False):
        values = random.integers(0, 900, extents, np.int32) if integers else 3 * random.standard_normal(extents, "f")
        shape = (c_int64 * len(extents))(*extents)
        inputs.append((call("new_tensor", context, I32 if integers else F32, len(extents), shape), values))
        return inputs[-1][0]

    result, graph = build(context, tensor), call("new_graph", context)
    call("build_forward_expand", graph, result)
    backend = call("backend_init_by_name", device, None)
    call("backend_alloc_ctx_tensors", context, backend)
    for node, values in inputs:
        call("backend_tensor_set", node, values.ctypes, c_size_t(0), c_size_t(values.nbytes))
    assert not (call("backend_graph_compute", backend, graph).value or 0) & 0xFFFFFFFF
    output = np.empty(call("nelements", result).value, "f")
    call("backend_tensor_get", result, output.ctypes, c_size_t(0), c_size_t(output.nbytes))
    call("backend_free", backend)
    return output


def rope(mode, offset, rounds_bounds):
    def build(context, tensor):
        yarn = (256, 10000.0, 0.25, 1.0, 1.0, 32.0, 1.0)
        node = call("rope_ext", context, tensor(96, 3, 5), tensor(5, integers=True), None, 32, mode, *yarn)
        return call("rope_set_truncate", call("rope_set_offset", node, offset), rounds_bounds)

    return build


def clamped_gate(context, tensor):
    return call("swiglu_clamp", context, tensor(130, 3), tensor(130, 3), 2.0)


def compare_all():
    for build in [rope(ADJACENT, 64, True), rope(HALVES, 10, False), clamped_gate]:
        np.testing.assert_allclose(compute(b"KILN0", build), compute(b"CPU", build), atol=2e-3)
