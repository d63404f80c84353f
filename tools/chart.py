"""Draw the README's chart from the tables in docs/performance.md."""

import argparse
import sys
from collections.abc import Iterator

from tools.paths import ROOT

PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "speed.svg"
PANELS = {"tg128": "Generating", "pp512": "Reading a prompt"}
MODELS = {
    ("llama-8b", "Q4_K_M"): "Llama 3 8B",
    ("llama-8b", "Q8_0"): "Llama 3 8B",
    ("llama-1b", "Q4_K_M"): "Llama 3.2 1B",
    ("qwen3-30b-a3b", "Q4_K_M"): "Qwen3 30B-A3B",
    ("gpt-oss-20b", "MXFP4"): "gpt-oss 20B",
}
# A bar's name and colour, the peer whose tables hold its figure, and its column there.
SERIES = [
    ("Kiln, through CUDA", "#c8501a", "ggml-cuda", "Kiln"),
    ("ggml-cuda", "#59626d", "ggml-cuda", "ggml-cuda"),
    ("Kiln, through OpenCL", "#eba06f", "ggml-vulkan", "Kiln"),
    ("ggml-vulkan", "#b4bbc4", "ggml-vulkan", "ggml-vulkan"),
]
WIDTH, LEFT, PANEL, TOP, BAR, GAP = 880, 140, 370, 96, 15, 16
LONGEST_BAR = PANEL - 105  # leaves room for its figure

Row = dict[str, str]


def table_rows() -> Iterator[Row]:
    header: list[str] = []
    for line in PAGE.read_text().splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")] if line.startswith("|") else []
        if header and cells:
            yield {"Format": "Q4_K_M"} | dict(zip(header, cells, strict=False))
        else:
            header = cells


def figures(model: tuple[str, str], test: str) -> list[float]:
    """One for each series; 0 if it was not measured."""
    rows = [row for row in table_rows() if (row.get("Model"), row["Format"], row.get("Test")) == (*model, test)]
    cells = [next((row[column] for row in rows if row.get(peer)), "0") for _, _, peer, column in SERIES]
    if "0" in cells[:2]:
        sys.exit(f"{PAGE.name} has no {test} row for {' '.join(model)} beside ggml-cuda; add it, or edit MODELS")
    return [float(cell.replace(",", "")) for cell in cells]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" style="{style}">{words}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" rx="2" fill="{colour}"/>'


def draw() -> str:
    """Bars are scaled to ggml-cuda's, so that a length means the same ratio for every model."""
    speeds = {model: [figures(model, test) for test in PANELS] for model in MODELS}
    unit = LONGEST_BAR / max(max(group) / group[1] for groups in speeds.values() for group in groups)
    parts = [text(20, 30, "Tokens per second on an NVIDIA H100, in stock llama-bench", "font:600 16px sans-serif")]
    for i, (name, colour, _, _) in enumerate(SERIES):
        parts += [box(20 + 175 * i, 44, BAR - 2, colour), text(39 + 175 * i, 55, name)]
    parts += [text(LEFT + PANEL * i, TOP - 10, title, "font-weight:600") for i, title in enumerate(PANELS.values())]
    y = TOP
    for model, groups in speeds.items():
        parts += [text(20, y + 11, MODELS[model], "font-weight:600"), text(20, y + 11 + BAR, model[1], "fill:#59626d")]
        for panel, group in enumerate(groups):
            x = LEFT + PANEL * panel
            for i, speed in enumerate(filter(None, group)):
                ratio = "" if i % 2 else f' <tspan font-weight="600">{speed / group[i + 1]:.1f}&#215;</tspan>'
                length, top = unit * speed / group[1], y + BAR * i
                parts += [box(x, top, length, SERIES[i][1]), text(x + length + 5, top + 11, f"{speed:,.0f}{ratio}")]
        y += BAR * max(sum(map(bool, group)) for group in groups) + GAP
    frame = f'viewBox="0 0 {WIDTH} {y}" width="{WIDTH}" font-family="sans-serif" font-size="12" fill="#1f2328"'
    background = f'<rect width="{WIDTH}" height="{y}" rx="8" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only fail if the chart is out of date")
    if not parser.parse_args().check:
        CHART.write_text(draw())
    elif CHART.read_text() != draw():
        sys.exit(f"{CHART.name} is older than the figures in {PAGE.name}; run `python3 -m tools.chart`")


if __name__ == "__main__":
    main()
