"""Times a node on one ggml backend, through the public functions of a host's libraries.

It does without numpy, which would load the system's C++ library ahead of the newer one that a host or a driver needs.
"""

import ctypes
import functools
import itertools
import random
import statistics
import time
from array import array
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

Node = c_void_p
DEVICE_CPU, DEVICE_GPU, USAGE_WEIGHTS = 0, 1, 1
POOL_VALUES = 4096
# A graph repeats the node on separate tensors, which hides the cost of a call and outgrows the device's cache.
MOST_COPIES, ENOUGH_BYTES = 32, 200e6
SAMPLES, SAMPLE_S = 5, 0.004


class InitParameters(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class Host:
    """With a plug-in, its first device. Without, the host's own GPU, or else its CPU."""

    def __init__(self, library: Path, plugin: Path | None) -> None:
        random.seed(0)
        ctypes.CDLL(str(library.with_name(library.name.replace("ggml", "ggml-base"))))  # not one on the path
        self.library = ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        if plugin:
            registry = self.pointer("backend_load", bytes(plugin))
            self.device = registry and self.pointer("backend_reg_dev_get", registry, 0)
        else:
            self.call("backend_load_all_from_path", bytes(library.parent))
            by_type = functools.partial(self.pointer, "backend_dev_by_type")
            self.device = by_type(DEVICE_GPU) or by_type(DEVICE_CPU)
        if not self.device:
            raise SystemExit(f"{plugin or library} has no device")
        self.backend = self.pointer("backend_dev_init", self.device, None)
        self.types, self.pools = Types(self), dict[str, bytes]()

    def call(self, name: str, *arguments: object, result: Any = None) -> Any:
        """An integer fills a whole register, and so suits a parameter of any width."""
        function = self.library[f"ggml_{name}"]
        function.restype = result
        return function(*(c_int64(value) if isinstance(value, int) else value for value in arguments))

    def pointer(self, name: str, *arguments: object) -> c_void_p:
        return c_void_p(self.call(name, *arguments, result=c_void_p))

    def pool(self, kind: str) -> bytes:
        """Small values, so that no recurrence or sum leaves the usual range."""
        if kind not in self.pools:
            values = array("f", (random.uniform(-0.1, 0.1) for _ in range(POOL_VALUES))).tobytes()
            importance, pool = (array("f", [1]) * POOL_VALUES).tobytes(), ctypes.create_string_buffer(len(values))
            size = self.call(
                "quantize_chunk", self.types[kind], values, pool, 0, 1, POOL_VALUES, importance, result=c_size_t
            )
            self.pools[kind] = pool.raw[:size]
        return self.pools[kind]


class Types(dict[str, int]):
    def __init__(self, host: Host) -> None:
        self.host = host

    def __missing__(self, kind: str) -> int:
        name = kind.lower().replace("_k", "_K")
        if kind not in ("F32", "F16", "BF16", "I32"):
            self.host.library[f"dequantize_row_{name}"]  # raises; the host would abort when asked past its last type
        self[kind] = next(
            n for n in itertools.count() if self.host.call("type_name", n, result=c_char_p) == name.encode()
        )
        return self[kind]


@functools.lru_cache(8)
def repeated(content: bytes, times: int) -> bytes:
    return content * times


class Graph:
    def __init__(self, host: Host) -> None:
        self.host, self.types = host, host.types
        self.weights, self.others = (host.pointer("init", InitParameters(1 << 21, None, True)) for _ in range(2))
        self.buffers: list[c_void_p] = []
        self.contents: list[tuple[Node, bytes]] = []
        self.held = self.moved = 0.0

    def size(self, tensor: Node) -> int:
        return int(self.host.call("nbytes", tensor, result=c_size_t))

    def op(self, name: str, *arguments: object) -> Node:
        return self.host.pointer(name, self.others, *arguments)

    def input(self, kind: str, *shape: int, weights: bool = False, read: float = 1, content: bytes = b"") -> Node:
        """`read` is the share of it that the op reads."""
        context = self.weights if weights else self.others
        tensor = self.host.pointer("new_tensor_4d", context, self.types[kind], *(*shape, 1, 1, 1)[:4])
        self.contents.append((tensor, content or self.host.pool(kind)))
        self.held, self.moved = self.held + self.size(tensor), self.moved + read * self.size(tensor)
        return tensor

    def indices(self, bound: int, length: int, count: int = 1) -> Node:
        picks = array("i", (pick for _ in range(count) for pick in random.sample(range(bound), length)))
        return self.input("I32", length, count, content=picks.tobytes())

    def state(self, size: int, heads: int) -> Node:
        """A delta net's state, whose shape changed in the same ggml that brought the indexer."""
        is_newer = hasattr(self.host.library, "ggml_lightning_indexer")
        return self.input("F32", size, size, heads) if is_newer else self.input("F32", size * size * heads)

    def allocate(self) -> None:
        allocate = functools.partial(self.host.pointer, "backend_alloc_ctx_tensors")
        for context in self.weights, self.others:
            if self.host.pointer("get_first_tensor", context):
                self.buffers.append(allocate(context, self.host.backend))
                if not self.buffers[-1]:
                    raise SystemExit("the device is out of memory")
                if context is self.weights:
                    self.host.call("backend_buffer_set_usage", self.buffers[-1], USAGE_WEIGHTS)
        for tensor, content in self.contents:
            data = repeated(content, 1 << (self.size(tensor) // len(content)).bit_length())
            self.host.call("backend_tensor_set", tensor, data, 0, self.size(tensor))

    def close(self) -> None:
        for buffer in self.buffers:
            self.host.call("backend_buffer_free", buffer)
        for context in self.weights, self.others:
            self.host.call("free", context)


def run(host: Host, graph: c_void_p, times: int) -> float:
    start = time.perf_counter()
    for _ in range(times):
        if host.call("backend_graph_compute_async", host.backend, graph, result=ctypes.c_int):
            raise SystemExit("the backend failed to compute a graph")
    host.call("backend_synchronize", host.backend)
    return (time.perf_counter() - start) / times


def measure(host: Host, build: Callable[[Graph], Node], timed: bool) -> tuple[float, float] | None:
    """One node's seconds and bytes, or None if the host lacks the op or the backend declines it."""
    g = Graph(host)
    try:
        graph, copies = g.op("new_graph"), 0
        while copies < MOST_COPIES and g.moved < ENOUGH_BYTES and g.held < 5 * ENOUGH_BYTES:
            node, copies = build(g), copies + 1
            if not host.call("backend_supports_op", host.backend, node, result=c_bool):
                return None
            host.call("build_forward_expand", graph, node)
            g.moved += g.size(node)
        g.allocate()
        seconds = run(host, graph, 1)
        if timed:
            run(host, graph, 3)  # backends record a graph once it repeats
            times = int(SAMPLE_S / run(host, graph, 1)) + 1
            seconds = statistics.median(run(host, graph, times) for _ in range(SAMPLES))
        return seconds / copies, g.moved / copies
    except AttributeError:  # no such function
        return None
    finally:
        g.close()
