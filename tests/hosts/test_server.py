"""Brief versions of what bench/ does with a server, too short to say anything of memory or speed."""

import sys

import pytest

import soak
import timers
from rows import Row
from stock import run
from tools.paths import KILN, LLAMA_BIN, ROOT

SERVER = LLAMA_BIN / "llama-server"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    model = tmp_path_factory.mktemp("server") / "tiny.gguf"
    ggml = LLAMA_BIN.parent / "lib" / "libggml-base.so.0"
    run([sys.executable, ROOT / "bench" / "synth_model.py", "--ggml", ggml, "--layers=1", "llama-tiny", "Q8_0", model])
    return model


def test_clients_that_hang_up_change_no_answer(tiny):
    with soak.serving_on_kiln(KILN, SERVER, tiny) as server:
        answer = soak.fixed_answer(server)
        outcomes, _ = soak.load(server, lambda requests: requests < 3)
        assert set(outcomes) == {"finished", "hung up"}
        assert soak.fixed_answer(server) == answer
        assert soak.plan_count(server), "the server should compute on Kiln"


def test_no_server_is_timed_without_its_device(tiny):
    row = Row("server", "opencl:99", "llama-tiny", "Q8_0", "serve1", "", "", "")
    with pytest.raises(timers.TimingError, match="did not start"):
        timers.measure(timers.Launch(SERVER, tiny, [row], KILN))
