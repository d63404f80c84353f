"""The stock timing programs. Each times several rows of one model in one launch, and returns a figure for each test."""

import json
import re
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rows import Row

DEVICE = "KILN0"
REPEATS = 7
Figures = dict[str, float]


class TimingError(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    """A timing program on Kiln, or on its own backends if kiln is None."""

    program: Path
    model: Path
    rows: list[Row]
    kiln: Path | None

    def counts(self, kind: str) -> str:
        return ",".join(row.count for row in self.rows if row.kind == kind) or "0"

    def device_flags(self) -> list[str]:
        """llama.cpp stops if a named device is missing, so no run falls back to the CPU unnoticed."""
        return ["-dev", DEVICE] if self.kiln else []

    def run(self, *flags: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.program), "-m", str(self.model), *flags, *self.rows[0].options.split()]
        if self.kiln:
            command = ["env", f"GGML_KILN_DEVICES={self.rows[0].devices}", str(self.kiln), "run", "--", *command]
        result = subprocess.run(command, capture_output=True, errors="replace")
        if result.returncode:
            raise TimingError(f"{' '.join(command)} failed with status {result.returncode}:\n{result.stderr[-2000:]}")
        return result


def llama_bench(launch: Launch) -> Figures:
    tests = ["-p", launch.counts("pp"), "-n", launch.counts("tg")]
    output = launch.run("-fa", "1", "-r", str(REPEATS), "-o", "json", *tests, *launch.device_flags()).stdout
    return {
        f"tg{test['n_gen']}" if test["n_gen"] else f"pp{test['n_prompt']}": statistics.median(test["samples_ts"])
        for test in json.loads(output)
    }


def batched_bench(launch: Launch) -> Figures:
    # It has no warm-up for these shapes, so each runs twice and the later figure stands: the first includes compiles.
    counts = launch.counts("parallel")
    tests = ["-c", "16384", "-npp", "256", "-ntg", "64", "-npl", f"{counts},{counts}"]
    output = launch.run("-fa", "on", "--output-format", "jsonl", *tests, *launch.device_flags()).stdout
    return {f"parallel{test['pl']}": test["speed_tg"] for test in map(json.loads, re.findall(r"\{.*\}", output))}


def whisper_bench(launch: Launch) -> Figures:
    log = launch.run().stderr
    if launch.kiln and f"using {DEVICE} backend" not in log:  # it has no flag that names a device
        raise TimingError(f"{launch.program} did not use {DEVICE}:\n{log[-2000:]}")
    return {test: float(time) for test, time in re.findall(r"(\w+) time =.* ([\d.]+) ms per run", log)}


TIMERS: dict[str, Callable[[Launch], Figures]] = {
    "llama-bench": llama_bench,
    "llama-batched-bench": batched_bench,
    "whisper-bench": whisper_bench,
}


def program_for(row: Row) -> str:
    if row.in_milliseconds:
        return "whisper-bench"
    return "llama-batched-bench" if row.kind == "parallel" else "llama-bench"


def measure(launch: Launch) -> Figures:
    figures = TIMERS[launch.program.name](launch)
    if missing := [row.test for row in launch.rows if row.test not in figures]:
        raise TimingError(f"{launch.program} reported no figure for {', '.join(missing)}")
    return figures
