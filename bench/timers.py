"""The stock timing programs. Each times several rows of one model in one launch, and returns a figure for each test."""

import json
import random
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from rows import Row
from server import SLOTS, TOKENS, Server, serving

DEVICE = "KILN0"
REPEATS = 7
SERVED_PROMPT = (10, 1500)  # tokens
SERVED_SAMPLING = {"n_predict": 32, "ignore_eos": True, "temperature": 0}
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

    def command(self, *flags: str) -> list[str]:
        command = [str(self.program), "-m", str(self.model), *flags, *self.rows[0].options.split()]
        if command[-1] == "--lora":
            command.append(str(self.model.with_suffix(".lora")))
        if self.kiln:
            command = ["env", f"GGML_KILN_DEVICES={self.rows[0].devices}", str(self.kiln), "run", "--", *command]
        return command

    def run(self, *flags: str) -> subprocess.CompletedProcess[str]:
        command = self.command(*flags)
        result = subprocess.run(command, capture_output=True, errors="replace")
        if result.returncode:
            raise TimingError(f"{' '.join(command)} failed with status {result.returncode}:\n{result.stderr[-2000:]}")
        return result


def llama_bench(launch: Launch) -> Figures:
    tests = ["-p", launch.counts("pp"), "-n", launch.counts("tg")]
    flash = [] if "-fa" in launch.rows[0].options.split() else ["-fa", "1"]  # given twice, it would time both
    output = launch.run(*flash, "-r", str(REPEATS), "-o", "json", *tests, *launch.device_flags()).stdout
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


def served_rate(server: Server, count: int, seed: int) -> float:
    """The tokens read and generated in a second, with every slot kept busy."""
    chance = random.Random(seed)
    prompts = [chance.choices(TOKENS, k=chance.randint(*SERVED_PROMPT)) for _ in range(count)]

    def complete(prompt: list[int]) -> int:
        with server.request("/completion", {"prompt": prompt, **SERVED_SAMPLING}) as response:
            return len(prompt) + int(json.load(response)["tokens_predicted"])

    start = time.monotonic()
    with ThreadPoolExecutor(SLOTS) as pool:
        return sum(pool.map(complete, prompts)) / (time.monotonic() - start)


def llama_server(launch: Launch) -> Figures:
    try:
        with serving(launch.command("-fa", "on", *launch.device_flags()), 2048) as server:
            served_rate(server, int(launch.rows[0].count), 0)  # includes compiles
            return {row.test: served_rate(server, int(row.count), 1 + i) for i, row in enumerate(launch.rows)}
    except ConnectionError as error:
        raise TimingError(error) from error


def whisper_bench(launch: Launch) -> Figures:
    log = launch.run().stderr
    if launch.kiln and f"using {DEVICE} backend" not in log:  # it has no flag that names a device
        raise TimingError(f"{launch.program} did not use {DEVICE}:\n{log[-2000:]}")
    return {test: float(time) for test, time in re.findall(r"(\w+) time =.* ([\d.]+) ms per run", log)}


TIMERS: dict[str, Callable[[Launch], Figures]] = {
    "llama-bench": llama_bench,
    "llama-batched-bench": batched_bench,
    "llama-server": llama_server,
    "whisper-bench": whisper_bench,
}


def program_for(row: Row) -> str:
    if row.in_milliseconds:
        return "whisper-bench"
    return {"parallel": "llama-batched-bench", "serve": "llama-server"}.get(row.kind, "llama-bench")


def measure(launch: Launch) -> Figures:
    figures = TIMERS[launch.program.name](launch)
    if missing := [row.test for row in launch.rows if row.test not in figures]:
        raise TimingError(f"{launch.program} reported no figure for {', '.join(missing)}")
    return figures
