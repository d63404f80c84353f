"""A host that computes a small graph many times without waiting. It takes libggml, that count, and tensors' names."""

import ctypes
import os
import signal
import sys
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p

F32 = 0
ROWS, LENGTH, COLUMNS = 32, 256, 3


class Parameters(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("memory", c_void_p), ("no_allocation", c_bool))


def main(library, count, *names):
    ggml = ctypes.CDLL(library)

    def call(name, *arguments):
        function = getattr(ggml, f"ggml_{name}")
        function.restype = c_void_p
        return c_void_p(function(*arguments))

    def matrix(rows):
        return call("new_tensor_2d", context, F32, c_int64(LENGTH), c_int64(rows))

    registry = call("backend_load", os.environb[b"GGML_BACKEND_PATH"])
    backend = call("backend_dev_init", call("backend_reg_dev_get", registry, c_size_t(0)), None)
    context = call("init", Parameters(2**20, None, True))
    graph = call("new_graph", context)
    for name in map(os.fsencode, names):
        product = call("mul_mat", context, matrix(ROWS), matrix(COLUMNS))
        call("build_forward_expand", graph, call("set_name", product, c_char_p(name)))
    call("backend_buffer_clear", call("backend_alloc_ctx_tensors", context, backend), 0)

    unknown = call("map_custom1", context, product, ggml.ggml_version, 1, None)  # never run
    call("backend_supports_op", backend, call("set_name", unknown, c_char_p(name)))
    for _ in range(int(count)):
        call("backend_graph_compute_async", backend, graph)
    value = ctypes.create_string_buffer(4)
    call("backend_tensor_get_async", backend, product, value, c_size_t(0), c_size_t(4))
    call("backend_synchronize", backend)
    call("backend_free", backend)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a C program, even if the caller ignores it
    main(*sys.argv[1:])
