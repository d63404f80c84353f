#!/usr/bin/env python3
"""Time Kiln, and a peer, through the stock timing programs, on models with real shapes and random weights.

Needs only numpy. Without a GPU it times cpu.tsv, and with one targets.tsv. GGML_KILN_DEVICES, if set, replaces the
devices of the rows that name the same driver, and leaves out the other rows.
"""

import argparse
import os
import re
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from common import bandwidth, find_library, find_program, has_gpu, number, pattern
from model_shapes import MODELS, Llm, Whisper
from rows import Row, read_rows
from synth_model import Weights, bytes_per_token, write_adapter, write_model
from timers import Launch, TimingError, measure, program_for

HERE = Path(__file__).parent
COLUMNS = "{:<72} {:>4} {:>9} {:>10} {:>7} {:>10} {:>10}"
LEGEND = """
ratio: Kiln's speed over the peer's. bandwidth: the share of the measured read bandwidth that the weights take.
*: recorded on an H100 (ggml-cuda for cuda rows, ggml-vulkan for opencl rows), not measured in this run."""


def usable_rows(table: Path, kiln: Path, wanted: str) -> list[Row]:
    rows = [row for row in read_rows(table) if re.search(wanted, str(row))]
    if chosen := os.environ.get("GGML_KILN_DEVICES", "").strip().lower():
        rows = [replace(row, devices=chosen) for row in rows if chosen.startswith(row.devices.partition(":")[0])]
    return [row for row in rows if bandwidth(kiln, row.devices)]


def model_file(row: Row, folder: Path, weights: Weights) -> Path:
    shape = MODELS[row.model]
    path = folder / f"{row.model}-{row.mix}.{'bin' if isinstance(shape, Whisper) else 'gguf'}"
    if not path.exists():
        print(f"Writing {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        write_model(partial, shape, row.mix, weights)
        partial.rename(path)
    if "--lora" in row.options.split() and isinstance(shape, Llm):
        write_adapter(path.with_suffix(".lora"), shape, weights)
    return path


def print_row(row: Row, figure: float, measured_peer: float | None, share: float | None) -> None:
    peer, mark = (measured_peer, "") if measured_peer else (float(row.peer or 0), "*")
    cells = [
        str(row),
        "ms" if row.in_milliseconds else "t/s",
        number(figure),
        number(peer) + mark if peer else "-",
        f"{row.per_second(figure) / row.per_second(peer):.2f}{mark}" if peer else "-",
        f"{share:.0%}" if share else "-",
        row.target or "-",
    ]
    print(COLUMNS.format(*cells), flush=True)


def time_rows(rows: list[Row], args: argparse.Namespace, weights: Weights) -> None:
    """The rows differ only in their test, so one launch times them all."""
    first, name = rows[0], program_for(rows[0])
    program = find_program(args.host, name) or find_program(args.whisper, name)
    if not program:
        print(f"Skipping {first.model} {first.mix}: no {name} in the given hosts (--host, --whisper)", file=sys.stderr)
        return
    launch = Launch(program, model_file(first, args.models, weights), rows, args.kiln.resolve())
    figures = measure(launch)
    peer_program, peer_figures = find_program(args.peer, name), {}
    try:
        if peer_program:
            peer_figures = measure(replace(launch, program=peer_program, kiln=None))
    finally:  # a peer that fails must not cost Kiln's figures
        available = bandwidth(args.kiln, first.devices)
        for row in rows:
            read = bytes_per_token(MODELS[row.model], row.mix, weights) * row.per_second(figures[row.test])
            share = read / available if available and row.kind in ("tg", "decode") else None
            print_row(row, figures[row.test], peer_figures.get(row.test), share)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", required=True, help="the bin folder of the llama.cpp that runs on Kiln")
    parser.add_argument("--kiln", required=True, type=Path, help="the kiln program")
    parser.add_argument("--models", required=True, type=Path, help="where generated models are kept; up to 55 GB")
    parser.add_argument("--whisper", default="", help="the bin folder of the whisper.cpp that runs on Kiln")
    parser.add_argument("--peer", default="", help="the bin folder of a host to time on its own backends")
    parser.add_argument("--rows", default="", type=pattern, help="a regular expression, searched for in each row")
    parser.add_argument("--table", default="", help="other rows, with the columns of targets.tsv")
    args = parser.parse_args()
    for folder, name in ((args.peer, "llama-bench"), (args.whisper, "whisper-bench")):
        if folder and not (find_program(folder, name) or find_program(folder, "whisper-bench")):
            parser.error(f"there is no {name} in {folder}; give the bin folder of a host")
    if args.table and not Path(args.table).is_file():
        parser.error(f"there is no file {args.table}; give a table such as bench/shapes.tsv")
    return args


def main() -> int:
    args = parse_arguments()
    weights = Weights(find_library(args.host, "ggml-base"))
    table = Path(args.table or HERE / ("targets.tsv" if has_gpu(args.kiln) else "cpu.tsv"))
    launches: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in usable_rows(table, args.kiln, args.rows):
        launches[row.devices, row.model, row.mix, row.options, program_for(row)].append(row)
    if not launches:
        sys.exit(f"No row of {table} both matches {args.rows!r} and has a device. See `kiln devices`.")

    print(COLUMNS.format("row", "unit", "Kiln", "peer", "ratio", "bandwidth", "H100 goal"), flush=True)
    failed = False
    for rows in launches.values():
        try:
            time_rows(rows, args, weights)
        except TimingError as error:
            print(error, file=sys.stderr)
            failed = True
    print(LEGEND)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
