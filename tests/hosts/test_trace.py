"""The trace and the log, as the plug-in writes them."""

import fcntl
import json
import re
import resource
import signal
import subprocess
import sys
import time
from itertools import pairwise

import pytest

import small_host
from stock import run
from tools import kiln
from tools.paths import KILN, LLAMA_BIN

NAMES = ['say "hi", then \\', "=cmd|' /C calc'!A0", "<script>alert(1)</script>", "'quoted", "größe"]
LIMITS = ["--bandwidth", "100", "--arithmetic", "1"]


@pytest.fixture(autouse=True)
def _time_first_runs(monkeypatch):
    monkeypatch.setenv("GGML_KILN_TEST", "no-trial")


def host(trace, graphs=3, names=("y",)):
    library = LLAMA_BIN.parent / "lib" / "libggml.so"
    return kiln.on_kiln([sys.executable, small_host.__file__, library, str(graphs), *names], trace)


def test_every_launch_is_timed_in_order(trace):
    run(host(trace, graphs=100, names="ab"))  # more than may be in flight
    launches = kiln.launches(trace)
    assert [int(row["graph"]) for row in launches if row["launch"] == "0"] == list(range(100))
    assert all(float(a["ended_us"]) <= float(b["ended_us"]) for a, b in pairwise(launches))
    for row in launches:
        times = [row[f"{stage}_us"] for stage in ("queued", "submitted", "started", "released", "ended", "completed")]
        known = [float(time) for time in times if time]
        assert known == sorted(known)
        assert int(row["global_size"]) == int(row["groups"]) * int(row["group_size"])


def test_launches_lie_between_their_submission_and_the_wait(trace):
    run(host(trace, graphs=1))
    calls = {row["kind"]: row for row in kiln.events(trace)}
    assert float(calls["compute"]["started_us"]) < float(calls["launch"]["started_us"])
    assert float(calls["launch"]["ended_us"]) < float(calls["wait"]["ended_us"])


def test_a_product_has_its_shapes_and_costs(trace):
    run(host(trace, graphs=1))
    rows, length, columns = small_host.ROWS, small_host.LENGTH, small_host.COLUMNS
    (row,) = (row for row in kiln.launches(trace) if row["flops"])
    assert (row["ops"], row["operand"], row["shape"]) == ("MUL_MAT", f"F32 {length}x{rows}", f"F32 {rows}x{columns}")
    assert int(row["flops"]) == 2 * rows * length * columns
    assert int(row["bytes"]) == 4 * (rows * length + length * columns + rows * columns)


def test_calls_and_refusals_appear(trace):
    run(host(trace))
    events = {row["kind"]: row for row in kiln.events(trace)}
    assert set(events) == {"device", "declined", "copy", "plan", "compile", "compute", "wait", "launch"}
    assert (events["copy"]["ops"], events["copy"]["tensor"], events["copy"]["bytes"]) == ("queued read", "y", "4")
    assert events["declined"]["ops"] == "MAP_CUSTOM1"
    assert events["declined"]["note"] in run([KILN, "report", trace, *LIMITS]).stdout


def test_names_stay_text_in_csv(trace):
    run(host(trace, names=NAMES))
    assert {row["tensor"] for row in kiln.launches(trace)} == {"'" * (name[0] in "='") + name for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_names_reach_the_report(name, suffix, trace):
    run(host(trace.with_suffix(suffix), names=[name]))
    assert f"  {name}  " in run([KILN, "report", trace.with_suffix(suffix), *LIMITS]).stdout


def test_chrome_trace(tmp_path):
    trace = tmp_path / "trace.JSON"
    run(host(trace, names=[*NAMES, "é" * 40, "two\nlines"]))  # ggml cuts a name at 63 bytes
    events = json.loads(trace.read_bytes())
    tracks = {event["args"]["name"]: event["pid"] for event in events if event["name"] == "process_name"}
    launches = [event for event in events if event.get("cat") == "launch"]
    assert {event["pid"] for event in launches} == {tracks["KILN0"]}
    assert {event["pid"] for event in events if event.get("cat") in ("compute", "copy")} == {tracks["Host"]}
    assert {event["args"]["tensor"] for event in launches} == {*NAMES, "é" * 31 + "?", "two?lines"}


@pytest.mark.parametrize("suffix", [".csv", ".json"])
def test_interrupted_run(suffix, trace):
    trace = trace.with_suffix(suffix)
    with subprocess.Popen(host(trace, graphs=10**9), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (trace.exists() and trace.stat().st_size > 50_000):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert "MUL_MAT" in run([KILN, "report", trace, *LIMITS]).stdout


def test_full_disk(trace):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    run(host(None))  # fills the kernel cache
    result = subprocess.run(host(trace, graphs=200), preexec_fn=limit_files, capture_output=True, text=True)
    assert result.returncode == 0
    assert result.stderr.count("ends here (File too large)") == 1
    assert "MUL_MAT" in run([KILN, "report", trace, *LIMITS]).stdout


def test_a_second_process_gets_its_own_file(trace):
    trace.write_text("the first process's")
    with trace.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        run(host(trace))
    (second,) = trace.parent.glob("trace.*.csv")
    assert kiln.launches(second)
    assert trace.read_text() == "the first process's"


def test_another_kind_of_file_is_left_alone(tmp_path):
    model = tmp_path / "model.gguf"
    model.write_text("weights")
    assert "ends in .csv or .json" in run(host(model)).stderr
    assert model.read_text() == "weights"


def test_other_commands_leave_the_trace_alone(trace):
    run(host(trace))
    before = trace.read_bytes()
    assert re.search(r"\d+% of (bandwidth|arithmetic)", run([KILN, "report", trace], GGML_KILN_TRACE=str(trace)).stdout)
    assert trace.read_bytes() == before


def test_log_levels():
    settings = {"GGML_KILN_DISABLE": " Replay"}
    quiet, info, debug = (run(host(None), GGML_KILN_LOG=level, **settings).stderr for level in ("", "Info", "debug"))
    for line in (r"version .* disabled: replay\n", "planned 1 ops", r"1 x \w+: MUL_MAT", "declines MAP_CUSTOM1"):
        assert [bool(re.search(line, log)) for log in (quiet, info, debug)] == [False, True, True]
    for line in ("compute, 1 nodes", "queued read, 4 bytes", "'y': f32 [32, 3, 1, 1], strides [4, 128, 384, 384]"):
        assert [line in log for log in (quiet, info, debug)] == [False, False, True]
