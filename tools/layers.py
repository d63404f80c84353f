"""Fail if a folder of src/ includes one that stands above it in the table of docs/architecture.md."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tools.paths import ROOT

PAGE = "docs/architecture.md"


def layers(root: Path) -> list[str]:
    section = (root / PAGE).read_text().partition("## Layers")[2].partition("\n## ")[0]
    return re.findall(r"`(\w+)/`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))


def faults(root: Path) -> Iterator[str]:
    order = layers(root)
    for file in sorted(root.glob("src/**/*.[ch]")):
        path = file.relative_to(root)
        if (own := path.parts[1]) not in order:
            yield f"{path}: its folder is not among the layers in {PAGE}"
            continue
        above = [*order[: order.index(own)], "cli"]
        for number, line in enumerate(file.read_text().splitlines(), 1):
            found = re.match(r'\s*#\s*include\s*["<](?:\.\.?/|src/)*(\w+)/', line)
            if found and found[1] in above:
                yield f"{path}:{number}: {own}/ includes {found[1]}/, which is above it"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=ROOT)
    sys.exit("\n".join(faults(parser.parse_args().root)) or None)


if __name__ == "__main__":
    main()
