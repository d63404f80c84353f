#!/usr/bin/env python3
"""Keep stock llama-server busy on Kiln, with clients that sometimes hang up, and watch its memory and its answers."""

import argparse
import json
import random
import re
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

from common import find_program
from server import SLOTS, TOKENS, Server, serving

MOST_GROWTH = 0.02


def serving_on_kiln(kiln: Path, program: Path, model: Path) -> AbstractContextManager[Server]:
    flags = ["-m", str(model), "--verbosity", "4", "--threads", "1"]
    return serving(["env", "GGML_KILN_LOG=info", kiln.resolve(), "run", "--", program, *flags], 512)


def fixed_answer(server: Server) -> list[tuple[int, float]]:
    """The tokens that follow one long prompt, each with its log probability."""
    sampling = {"n_predict": 16, "temperature": 0, "n_probs": 1, "ignore_eos": True}
    body = {"prompt": list(TOKENS[:150]), "cache_prompt": False, "id_slot": 0, **sampling}
    with server.request("/completion", body) as response:
        return [(token["id"], token["logprob"]) for token in json.load(response)["completion_probabilities"]]


def memory_mib(server: Server) -> float:
    """Without the pages of files, which the system takes back at will, and could so hide growth."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status))) / 1024


def plan_count(server: Server) -> int:
    return server.log().count("kiln: planned")


def talk(server: Server, seed: int, goes_on: Callable[[int], bool]) -> Counter[str]:
    """Streams completions while `goes_on(requests so far)`, and hangs up on a quarter of them."""
    chance = random.Random(seed)
    outcomes: Counter[str] = Counter()
    while goes_on(outcomes.total()):
        prompt = chance.choices(TOKENS, k=chance.choice([1, 3, 9, 40, 270]) + chance.randrange(8))
        body = {"prompt": prompt, "n_predict": chance.randint(4, 40), "stream": True, "ignore_eos": True, "seed": seed}
        with server.request("/completion", body) as response:
            if chance.random() < 0.25:
                response.readline()
                outcomes["hung up"] += 1
            else:
                last = json.loads(response.read().strip().rpartition(b"\n")[2].removeprefix(b"data: "))
                outcomes["finished" if last.get("stop") else "failed"] += 1
    return outcomes


def load(server: Server, goes_on: Callable[[int], bool]) -> tuple[Counter[str], list[float]]:
    """Returns how the requests ended, and the server's memory in each second."""
    memory = []
    with ThreadPoolExecutor(SLOTS) as pool:
        clients = [pool.submit(talk, server, seed, goes_on) for seed in range(SLOTS)]
        while not all(client.done() for client in clients):
            memory.append(memory_mib(server))
            time.sleep(1)
    return sum((client.result() for client in clients), Counter()), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--host", required=True, help="the bin folder of the llama.cpp that runs on Kiln")
    parser.add_argument("--kiln", required=True, type=Path, help="the kiln program")
    parser.add_argument("--minutes", type=float, default=30)
    options = parser.parse_args()
    if not (program := find_program(options.host, "llama-server")):
        parser.error(f"there is no llama-server in {options.host}; give the bin folder of a host")
    with serving_on_kiln(options.kiln, program, options.model) as server:
        before = fixed_answer(server)
        end = time.monotonic() + 60 * options.minutes
        outcomes, memory = load(server, lambda _: time.monotonic() < end)
        same, plans = fixed_answer(server) == before, plan_count(server)
    sixths = [statistics.median(memory[i * len(memory) // 6 : (i + 1) * len(memory) // 6]) for i in range(6)]
    print(f"requests: {dict(outcomes)}; plans that Kiln made: {plans}")
    print("median MiB of memory in each sixth of the run:", *(f"{mib:.1f}" for mib in sixths))
    print("the fixed prompt's answer", "is the same" if same else "has changed")
    # Until the middle of the run, kernels may still be compiled and the plan cache may still be filling.
    flat = sixths[-1] <= sixths[2] * (1 + MOST_GROWTH)
    sys.exit(not (same and flat and plans and not outcomes["failed"]))


if __name__ == "__main__":
    main()
