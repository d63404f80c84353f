"""Ask the kiln program which devices it has, and what it launched."""

import csv
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.paths import KILN

Command = Sequence[str | Path]


def devices(env: Mapping[str, str] | None = None) -> list[str]:
    """A line such as 'KILN0: NVIDIA H100' for each device that the environment selects."""
    listing = subprocess.run([KILN, "devices"], env=env, capture_output=True, text=True).stdout
    return re.findall(r"^KILN\d+: .*", listing, re.MULTILINE)


def on_kiln(command: Command, trace: Path | None = None) -> Command:
    flags = ["--trace", str(trace)] if trace else []
    return [KILN, "run", *flags, "--", *command]


def events(trace: Path) -> list[dict[str, str]]:
    """The rows of a CSV trace. A host that never loaded Kiln leaves no file."""
    return list(csv.DictReader(trace.read_text().splitlines())) if trace.exists() else []


def launches(trace: Path) -> list[dict[str, str]]:
    return [event for event in events(trace) if event["kind"] == "launch"]
