#!/usr/bin/env python3
"""Time single ops on Kiln, and on a peer, against the bandwidth of the device's memory.

A CPU device times only the small shapes.
"""

import argparse
import multiprocessing
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_char_p
from pathlib import Path

from common import bandwidth, find_library, has_gpu, number, pattern
from op_rows import all_rows
from op_timer import Host, measure

COLUMNS = "{:<40} {:>10} {:>10} {:>7} {:>10} {:>8}"
LEGEND = """
ratio: Kiln's speed over the peer's. bandwidth: the bytes read and written, as a share of the measured read bandwidth.
-: the host lacks the op or the format, or the backend declines it."""

Figures = dict[str, tuple[float, float] | None]


def work(library: Path, plugin: Path | None, names: list[str], timed: bool) -> Figures:
    host = Host(library, plugin)
    if not plugin:
        print("peer:", host.call("backend_name", host.backend, result=c_char_p).decode(), flush=True)
    return {row.name: measure(host, row.build, timed) for row in all_rows() if row.name in names}


def in_processes(count: int, library: Path, plugin: Path | None, names: list[str], timed: bool) -> Figures:
    """A process can hold only one ggml."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(work, library, plugin, names[i::count], timed) for i in range(count)]
        return {name: figure for job in jobs for name, figure in job.result().items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", required=True, help="the bin folder of the llama.cpp whose ggml runs on Kiln")
    parser.add_argument("--kiln", required=True, type=Path, help="the kiln program")
    parser.add_argument("--peer", default="", help="the bin folder of a llama.cpp to time on its own backend")
    parser.add_argument("--rows", default="", type=pattern, help="a regular expression, searched for in each name")
    parser.add_argument("--jobs", default=min(os.cpu_count() or 1, 8), type=int, help="processes that compile kernels")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    library, peer = find_library(args.host, "ggml"), args.peer and find_library(args.peer, "ggml")
    plugin, on_gpu = args.kiln.resolve().with_name("libggml-kiln.so"), has_gpu(args.kiln)
    available = bandwidth(args.kiln, os.environ.get("GGML_KILN_DEVICES", ""))
    rows = [row for row in all_rows() if re.search(args.rows, row.name) and (on_gpu or row.name.endswith("small"))]
    if not rows or not available:
        sys.exit(f"No row both matches {args.rows!r} and has a device. See `kiln devices`.")

    names = [row.name for row in rows]
    if on_gpu:
        in_processes(max(args.jobs, 1), library, plugin, names, timed=False)  # fills the kernel cache
    ours = in_processes(1, library, plugin, names, timed=True)
    theirs = in_processes(1, peer, None, names, timed=True) if peer else {}
    print(COLUMNS.format("op", "Kiln, us", "peer, us", "ratio", "bandwidth", "TFLOP/s"))
    for row in rows:
        (seconds, moved), (peer_seconds, _) = ours[row.name] or (0, 0), theirs.get(row.name) or (0, 0)
        cells = [number(1e6 * time) if time else "-" for time in (seconds, peer_seconds)]
        cells.append(f"{peer_seconds / seconds:.2f}" if seconds and peer_seconds else "-")
        cells.append(f"{moved / seconds / available:.0%}" if seconds else "-")
        cells.append(number(2e-12 * row.multiplies / seconds) if seconds and row.multiplies else "")
        print(COLUMNS.format(row.name, *cells))
    print(LEGEND)


if __name__ == "__main__":
    main()
