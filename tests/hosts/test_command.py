"""The command line, and the small commands."""

import json
import re

import pytest

from stock import run
from tools.paths import KILN


def test_every_command_has_help_and_is_in_the_manuals():
    commands = re.findall(r"^  (\w+) ", run([KILN]).stdout, re.MULTILINE)
    man_page = KILN.with_name("kiln.1").read_text().replace("\\-", "-")
    manual = (KILN.parent.parent / "docs" / "settings.md").read_text()
    assert {"run", "devices", "report", "cache"} <= set(commands)
    for command in commands:
        synopsis = run([KILN, command, "--help"]).stdout.splitlines()[0].removeprefix("Usage: ")
        assert synopsis in man_page
        assert f"`kiln {command}" in manual


def test_version():
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+\n", run([KILN, "--version"]).stdout)


def test_devices_as_json(devices):
    listed = json.loads(run([KILN, "devices", "--json"]).stdout)
    assert [f"{device['device']}: {device['name']}" for device in listed] == devices


def test_clearing_the_cache_leaves_other_files(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.touch()
    run([KILN, "devices", "--bandwidth"], GGML_KILN_CACHE=str(tmp_path))
    entries = len(list(tmp_path.iterdir())) - 1
    assert entries
    assert f"{tmp_path}\n  {entries} entr" in run([KILN, "cache"], GGML_KILN_CACHE=str(tmp_path)).stdout
    run([KILN, "cache", "--clear"], GGML_KILN_CACHE=str(tmp_path))
    assert list(tmp_path.iterdir()) == [notes]


MISTAKES = {
    "unknown command 'lsit'": ["lsit"],
    "unknown option --fast": ["devices", "--fast"],
    "--trace needs a FILE": ["run", "--trace", "--", "true"],
    "run needs a COMMAND": ["run"],
    "unexpected argument 'b.csv'": ["report", "a.csv", "b.csv"],
    "number of GB/s": ["report", "a.csv", "--bandwidth", "3,180"],
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistake(message):
    result = run([KILN, *MISTAKES[message]], succeeds=False)
    assert (result.returncode, message in result.stderr) == (2, True)
