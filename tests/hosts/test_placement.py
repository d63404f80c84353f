"""With their default flags, stock programs put the whole model on Kiln, and its answers make sense."""

import contextlib
import http.client
import json
import re
import socket
import subprocess
import time

import pytest

from stock import ANSWER, LAYERS, QUESTION, TIMEOUT_S, ask, assert_computed, llama, run
from tools.kiln import launches, on_kiln
from tools.paths import KILN

LOOPBACK = "127.0.0.1"


def assert_all_on_kiln(log, devices):
    assert set(re.findall(r"offloaded (\d+/\d+) layers", log)) == {f"{LAYERS + 1}/{LAYERS + 1}"}
    holders = set(re.findall(r"(\S+) model buffer size", log))
    assert "KILN0" in holders
    assert all(holder.startswith(("KILN", "CPU")) for holder in holders), "another backend has layers"
    # One split looks up the token's embedding on the CPU.
    assert set(re.findall(r"graph splits = (.*)", log)) == {str(1 + len(devices))}


@pytest.mark.parametrize("mix", ["F16", "Q8_0", "Q4_K_M"])
def test_cli(mix, trace, devices):
    result = run(on_kiln(ask(mix, "--verbosity", 4), trace))
    assert_all_on_kiln(result.stderr, devices)
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout


@pytest.mark.parametrize("flags", [["--n-gpu-layers", 10], ["--no-kv-offload"], ["--override-tensor", "ffn_=CPU"]])
def test_part_of_the_model_in_host_memory(flags, trace):
    result = run(on_kiln(ask("Q8_0", "--system-prompt", "Answer in one short sentence. " * 8, *flags), trace))
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout


def test_a_token_in_many_graphs_is_planned_once(trace):
    flags = ["--n-prompt", 0, "--n-gen", 6, "--repetitions", 1, "--override-tensor", "ffn_=CPU", "--verbose"]
    result = run(on_kiln(llama("llama-bench", "Q8_0", *flags), trace), GGML_KILN_LOG="info")
    assert len({(launch["device"], launch["graph"]) for launch in launches(trace)}) > 6 * LAYERS
    assert LAYERS < result.stderr.count("kiln: planned") < 3 * LAYERS  # repacking in the first outdates its plans


def test_fit_leaves_on_the_host_what_the_device_has_no_room_for(trace):
    free = json.loads(run([KILN, "devices", "--json"]).stdout)[0]["free_bytes"] >> 20
    flags = ["--device", "KILN0", "--ctx-size", 512, "--ubatch-size", 64, "--fit-target", free - 110, "--verbosity", 4]
    result = run(on_kiln(ask("Q8_0", *flags), trace))
    assert 5 < int(re.findall(r"offloaded (\d+)/", result.stderr)[-1]) < LAYERS
    assert_computed(trace, graphs=5)
    assert ANSWER in result.stdout


def test_bench(trace, devices):
    flags = ["--n-prompt", 32, "--n-gen", 8, "--repetitions", 1, "--output", "json", "--verbose"]
    result = run(on_kiln(llama("llama-bench", "Q8_0", *flags), trace))
    assert_all_on_kiln(result.stderr, devices)
    assert_computed(trace, graphs=9)
    assert ["Kiln" in test["backends"] for test in json.loads(result.stdout)] == [True, True]


def request(port, path, body=None):
    """Not through urllib, which would send it to any proxy that the environment names."""
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=TIMEOUT_S)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        return json.load(connection.getresponse())


@contextlib.contextmanager
def llama_server(trace, log):
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    command = llama("llama-server", "Q8_0", "--host", LOOPBACK, "--port", port, "--verbosity", 4)
    with log.open("w") as output, subprocess.Popen(on_kiln(command, trace), stdout=output, stderr=output) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_S
            while "server is listening" not in log.read_text(errors="replace"):
                assert server.poll() is None, log.read_text(errors="replace")
                assert time.monotonic() < deadline, "the server did not start"
                time.sleep(0.2)
            yield port
            server.terminate()
            assert server.wait(TIMEOUT_S) == 0, "the server did not shut down cleanly"
        finally:
            server.kill()


def test_server(trace, devices, tmp_path):
    log = tmp_path / "server.log"
    with llama_server(trace, log) as port:
        # The second request meets a used cache and plans that exist already.
        for question, answer in [(QUESTION, ANSWER), ("What is the capital of Italy?", "Rome")]:
            body = {"messages": [{"role": "user", "content": question}], "max_tokens": 12, "temperature": 0}
            assert answer in request(port, "/v1/chat/completions", body)["choices"][0]["message"]["content"]
    assert_all_on_kiln(log.read_text(errors="replace"), devices)
    assert_computed(trace, graphs=10)
