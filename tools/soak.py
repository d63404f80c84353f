"""Keep stock llama-server busy on Kiln, with clients that sometimes hang up, and watch its memory and its answers.

python -m tools.soak MODEL.gguf --minutes 30
"""

import argparse
import http.client
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools.paths import KILN, LLAMA_BIN

HOST = "127.0.0.1"
CLIENTS = 8
TOKENS = range(300, 1000)  # ordinary ones in any vocabulary
TIMEOUT_S = 900
MOST_GROWTH = 0.02


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log: Path

    @contextmanager
    def complete(self, body: dict[str, object]) -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            connection.request("POST", "/completion", json.dumps(body))
            with connection.getresponse() as response:
                if response.status != http.HTTPStatus.OK:
                    raise ConnectionError(f"the server gave status {response.status}: {response.read()!r}")
                yield response

    def fixed_answer(self) -> list[tuple[int, float]]:
        """The tokens that follow one long prompt, each with its log probability."""
        sampling = {"n_predict": 16, "temperature": 0, "n_probs": 1, "ignore_eos": True}
        with self.complete({"prompt": list(TOKENS[:150]), "cache_prompt": False, "id_slot": 0, **sampling}) as response:
            return [(token["id"], token["logprob"]) for token in json.load(response)["completion_probabilities"]]

    def memory_mib(self) -> float:
        """Without the pages of files, which the system takes back at will, and could so hide growth."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status))) / 1024

    def plans(self) -> int:
        return len(re.findall(r"kiln: planned", self.log.read_text(errors="replace")))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(model: Path, kiln: Path = KILN) -> Iterator[Server]:
    port = free_port()
    flags = f"--host {HOST} --port {port} --cache-ram 0 --parallel {CLIENTS} --ctx-size {512 * CLIENTS} --threads 1"
    command = [kiln, "run", "--", LLAMA_BIN / "llama-server", "-m", model, "--verbosity", "4", *flags.split()]
    with tempfile.NamedTemporaryFile() as log:
        environment = os.environ | {"GGML_KILN_LOG": "info"}
        with subprocess.Popen(list(map(str, command)), env=environment, stdout=log, stderr=log) as process:
            server = Server(process, port, Path(log.name))
            try:
                while "server is listening" not in (text := server.log.read_text(errors="replace")):
                    if process.poll() is not None:
                        raise RuntimeError(f"llama-server did not start:\n{text[-2000:]}")
                    time.sleep(0.2)
                yield server
            finally:
                process.kill()


def talk(server: Server, seed: int, goes_on: Callable[[int], bool]) -> Counter[str]:
    """Streams completions while `goes_on(requests so far)`, and hangs up on a quarter of them."""
    chance = random.Random(seed)
    outcomes: Counter[str] = Counter()
    while goes_on(outcomes.total()):
        prompt = chance.choices(TOKENS, k=chance.choice([1, 3, 9, 40, 270]) + chance.randrange(8))
        body = {"prompt": prompt, "n_predict": chance.randint(4, 40), "stream": True, "ignore_eos": True, "seed": seed}
        with server.complete(body) as response:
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
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(talk, server, seed, goes_on) for seed in range(CLIENTS)]
        while not all(client.done() for client in clients):
            memory.append(server.memory_mib())
            time.sleep(1)
    return sum((client.result() for client in clients), Counter()), memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--kiln", type=Path, default=KILN)
    options = parser.parse_args()
    with serving(options.model, options.kiln) as server:
        before = server.fixed_answer()
        end = time.monotonic() + 60 * options.minutes
        outcomes, memory = load(server, lambda _: time.monotonic() < end)
        same, plans = server.fixed_answer() == before, server.plans()
    sixths = [statistics.median(memory[i * len(memory) // 6 : (i + 1) * len(memory) // 6]) for i in range(6)]
    print(f"requests: {dict(outcomes)}; plans that Kiln made: {plans}")
    print("median MiB of memory in each sixth of the run:", *(f"{mib:.1f}" for mib in sixths))
    print("the fixed prompt's answer", "is the same" if same else "has changed")
    # Until the middle of the run, kernels may still be compiled and the plan cache may still be filling.
    flat = sixths[-1] <= sixths[2] * (1 + MOST_GROWTH)
    sys.exit(not (same and flat and plans and not outcomes["failed"]))


if __name__ == "__main__":
    main()
