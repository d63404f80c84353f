"""A brief version of tools/soak.py, too short to say anything of memory."""

import sys

from stock import run
from tools import soak
from tools.paths import LLAMA_BIN, ROOT


def test_clients_that_hang_up_change_no_answer(tmp_path):
    model = tmp_path / "tiny.gguf"
    ggml = LLAMA_BIN.parent / "lib" / "libggml-base.so.0"
    run([sys.executable, ROOT / "bench" / "synth_model.py", "--ggml", ggml, "--layers=1", "llama-tiny", "Q8_0", model])
    with soak.serving(model) as server:
        answer = server.fixed_answer()
        outcomes, _ = soak.load(server, lambda requests: requests < 3)
        assert set(outcomes) == {"finished", "hung up"}
        assert server.fixed_answer() == answer
        assert server.plans(), "the server should compute on Kiln"
