"""Stock llama-server on loopback, for as long as a block lasts."""

import http.client
import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
SLOTS = 8
TOKENS = range(300, 1000)  # ordinary ones in any vocabulary
TIMEOUT_S = 900


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    port: int
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    @contextmanager
    def request(self, path: str, body: dict[str, object] | None = None) -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=TIMEOUT_S)) as connection:
            connection.request("POST" if body else "GET", path, json.dumps(body) if body else None)
            with connection.getresponse() as response:
                if response.status != http.HTTPStatus.OK:
                    raise ConnectionError(f"the server gave status {response.status}: {response.read()!r}")
                yield response

    def await_start(self) -> None:
        while self.process.poll() is None:
            try:
                with self.request("/health"):
                    return
            except ConnectionError:
                time.sleep(0.2)
        raise ConnectionError(f"llama-server did not start:\n{self.log()[-2000:]}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def serving(command: Sequence[str | Path], slot_tokens: int) -> Iterator[Server]:
    port = free_port()
    flags = f"--host {HOST} --port {port} --cache-ram 0 --parallel {SLOTS} --ctx-size {slot_tokens * SLOTS}"
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*command, *flags.split()], stdout=log, stderr=log) as process,
    ):
        server = Server(process, port, Path(log.name))
        try:
            server.await_start()
            yield server
        finally:
            process.kill()
