"""A table of things to time, such as targets.tsv."""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    group: str
    devices: str  # the value of GGML_KILN_DEVICES
    model: str
    mix: str
    test: str  # tgN, ppN, parallelN or serveN in tokens/s; whisper's encode, decode or batchd in ms
    options: str  # further flags for the timing program
    peer: str  # this and the target are figures for an H100, or empty
    target: str

    def __str__(self) -> str:
        return " ".join([self.group, self.devices, self.model, self.mix, self.test, self.options]).rstrip()

    @property
    def kind(self) -> str:
        return self.test.rstrip("0123456789")

    @property
    def count(self) -> str:
        return self.test.removeprefix(self.kind)

    @property
    def in_milliseconds(self) -> bool:
        return not self.count

    def per_second(self, figure: float) -> float:
        """A figure in this row's unit, as a rate: higher is better."""
        return 1000 / figure if self.in_milliseconds else figure


def read_rows(table: Path) -> list[Row]:
    return [Row(**line) for line in csv.DictReader(table.read_text().splitlines(), delimiter="\t", restval="")]
