"""`kiln report` on a made-up trace whose figures are known, and its page in a browser."""

import csv
import gzip
import io
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from stock import run
from tools.paths import KILN

HEADER = (
    "kind,device,track,graph,launch,kernel,ops,tensor,tensors,operand,shape,groups,group_size,global_size,bytes,flops,"
    "queued_us,submitted_us,started_us,released_us,ended_us,completed_us,note"
)
HOSTILE = '"><script>alert(1)</script><img src=x>&amp;'
LIMITS = ["--bandwidth", "1000", "--arithmetic", "10"]
BROWSER = shutil.which("chromium-headless-shell") or shutil.which("chromium")


def made_up(**dialect):
    """Ten tokens of 1000 us. In each, a product takes 600 at half the bandwidth. Attention starts early, and then takes
    200 at a quarter of the arithmetic rate."""
    text = io.StringIO()
    writer = csv.DictWriter(text, HEADER.split(","), **dialect)
    writer.writeheader()

    def add(kind, started, ended, **fields):
        writer.writerow({"kind": kind, "device": "KILN0", "started_us": started, "ended_us": ended, **fields})

    add("device", 1, 1, ops="cuda", note="A card that this machine lacks")
    add("declined", 2, 2, ops="POOL_9D", tensor=HOSTILE, note="it has nine dimensions")
    for t in range(1000, 11000, 1000):
        add("copy", t - 150, t - 10, ops="write", tensor="tokens", bytes=4)
        add("launch", t, t + 600, launch=0, kernel="matvec", tensor=HOSTILE, bytes=3 * 10**8, flops=10**9)
        add("launch", t + 100, t + 800, launch=1, kernel="attention", tensor="out", bytes=10**6, flops=5 * 10**8)
    return text.getvalue()


def report(trace, content, *flags, succeeds=True):
    trace.write_bytes(content if isinstance(content, bytes) else content.encode())
    return run([KILN, "report", trace, *flags], succeeds)


def test_figures(trace):
    text = re.sub(" +", " ", report(trace, made_up(), *LIMITS).stdout)
    assert "cuda 10 20 8.00 ms 9.80 ms" in text
    assert "matvec 75.0% 6.00 ms 10 600 µs 500 GB/s 1.67 TFLOP/s 50% of bandwidth" in text
    assert "attention 25.0% 2.00 ms 10 200 µs 5.00 GB/s 2.50 TFLOP/s 25% of arithmetic" in text
    assert "all between graphs 18.4% 1.80 ms" in text
    assert f"before {HOSTILE} 2.0% 200 µs copying" in text
    assert f"POOL_9D {HOSTILE} it has nine dimensions" in text


def test_device_of_another_machine(trace):
    result = report(trace, made_up())
    assert "--bandwidth" in result.stderr
    assert "500 GB/s" in result.stdout
    assert "% of" not in result.stdout


@pytest.mark.parametrize("dialect", [{"delimiter": ";"}, {"delimiter": "\t"}, {"quoting": csv.QUOTE_ALL}])
def test_saved_by_a_spreadsheet(dialect, trace):
    saved = "\ufeff" + made_up(**dialect) + "\r\n"
    assert report(trace, saved, *LIMITS).stdout == report(trace, made_up(), *LIMITS).stdout


def test_edited_by_hand(trace):
    edited = made_up().replace(",", " , ").replace("\nlaunch", "\nLaunch").rstrip()
    assert report(trace, edited, *LIMITS).stdout == report(trace, made_up(), *LIMITS).stdout


def test_cut_short(trace):
    result = report(trace, made_up()[:-30], *LIMITS)
    assert "stops in the middle of line 33" in result.stderr
    assert re.search(r"cuda +10 +19 ", result.stdout)


REFUSED = {
    "it is empty": "",
    "column 'kind'": "name,age\nAda,36\n",
    "lacks the column 'flops'": made_up().replace("flops", "flips"),
    "line 5: started_us is '1000,5'": made_up().replace(",1000,", ',"1000,5",'),
    "line 5: it ends before it starts": made_up().replace(",1600,", ",900,"),
    "line 4: the row has 24 columns": made_up().replace("tokens", "a,b"),
    "line 34: the row is over 16 KiB": made_up() + "x" * 20_000,
    "UTF-16": made_up().encode("utf-16"),
    "gunzip": gzip.compress(made_up().encode()),
    "JSON object": '{"traceEvents": []}',
    "none of its events is Kiln's": '[{"name": "paint", "ph": "X", "ts": 1, "dur": 2}]',
    "damaged at line 2": '[{"name": "a"},\n{"name" 1}, {}]',
}


@pytest.mark.parametrize("cause", REFUSED)
def test_damaged_or_foreign(cause, trace):
    result = report(trace, REFUSED[cause], *LIMITS, succeeds=False)
    assert cause in result.stderr
    assert not result.stdout


def test_page_does_not_replace_the_trace(trace):
    assert "overwrite" in report(trace, made_up(), "--html", trace, succeeds=False).stderr
    assert trace.read_bytes() == made_up().encode()


@pytest.mark.skipif(not BROWSER, reason="needs chromium-headless-shell or chromium")
def test_page_in_a_browser(trace):
    path = trace.with_suffix(".html")
    report(trace, made_up(), "--html", path, *LIMITS)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", complaints.append)
        page.goto(path.as_uri())
        page.screenshot(path=KILN.with_name("report.png"), full_page=True)
        assert (requests, complaints) == ([path.as_uri()], [])
        assert page.locator("script, img").count() == 0
        assert page.get_by_role("cell", name=HOSTILE, exact=True).count() == 2
        assert "1.00 ms" in page.locator(".cards").inner_text()

        product = page.locator(".lane i.k0")
        box, lane = product.bounding_box(), product.locator("..").bounding_box()
        assert HOSTILE in product.get_attribute("title")
        assert (box["x"] - lane["x"]) / lane["width"] == pytest.approx(0.2, abs=0.01)
        assert box["width"] / lane["width"] == pytest.approx(0.6, abs=0.01)
        page.locator("label[for=z4]").click()
        assert product.bounding_box()["width"] > 4 * box["width"]

        # Attention is right of the ridge, and its 2.5 TFLOP/s lie between the product and the flat roof.
        flat = page.locator("line.roof").last
        x, y = ([float(page.locator(f"circle.k{i}").get_attribute(axis)) for i in (0, 1)] for axis in ("cx", "cy"))
        assert x[0] < float(flat.get_attribute("x1")) < x[1]
        assert y[0] > y[1] > float(flat.get_attribute("y1"))
