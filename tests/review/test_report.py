from dataclasses import replace
from html import unescape
from html.parser import HTMLParser

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tuner.config import load_config
from tuner.core.results.result import Notice
from tuner.results.store import Store
from tuner.review.roofline import BOTTOM, LEFT, RIGHT, TOP, roofline
from tuner.review.summary import summarise

CONFIG = """
    tokens: [1, 64]
    layers:
      - {name: up, in_features: 512, out_features: 2048, count: 10}
      - {name: head, in_features: 512, out_features: 9000, tokens: 1}
      - {name: raw, m: 64, n: 64, k: 64, count: 2}
      - {name: new, in_features: 8, out_features: 8, tokens: 1}
"""
TIMES = {"up": (8, 4), "head": (30, 20), "raw": (5, 5)}


def times(call):
    return TIMES.get(call.layer)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_a_step_is_weighted_by_count(stored, command):
    lines = command("report", stored(CONFIG, times), "--format", "markdown").out.splitlines()
    assert "| 1, without new | 120 µs | 70.0 µs | 50.0 µs | 1.71× |" in lines
    assert "| 64, without head, new | 90.0 µs | 50.0 µs | 40.0 µs | 1.80× |" in lines
    assert "| up | 2048 × 512 | 10 | | 2.00× | 2.00× |" in lines
    assert "| raw | fp16 NN 64x64x64 | 2 | 1.00× | | |" in lines
    assert any(line.startswith("**1.57×**") for line in lines)  # the fourth root of 2 · 2 · 1.5
    assert any("Not tuned" in line and "new" in line for line in lines)


def test_counts_inside_an_interval_are_marked(stored, command):
    config = stored(
        "[{name: a, in_features: 4096, out_features: 4096, tokens: 1..1024}]", lambda _: (46, 40)
    )
    rows = command("report", config, "--format", "markdown").out
    assert "| 512 | 46.0 µs | 40.0 µs |" in rows
    # One token reads 34 MB in 11 us, and 512 take 21 us of arithmetic; each after a launch of 2.
    assert "| 1 | ≈ 25.8 µs |" in rows and "≈ marks a count" in rows


def test_the_page_stands_alone_and_keeps_text_as_text(stored, command, tmp_path):
    text = "<script>alert(1)</script> | [a](b) @someone"
    config = stored(
        CONFIG, times, replace(TARGET, device=text), warnings=(Notice(f"{text}\n# two"),)
    )
    assert command("report", config, "-o", "r.html").code == 0
    page = Page((tmp_path / "r.html").read_text())
    assert text in page.text and page.tags.count("circle") == 2 * 4
    assert not {"script", "link", "img"} & {*page.tags} and not {"src", "href"} & page.attributes
    assert command("report", config, "-o", "r.md").code == 0
    markdown = (tmp_path / "r.md").read_text()
    assert not any(x in markdown for x in ("<script", "[a]", "@someone", "\n# two", "<style>"))


def test_targets_and_errors(stored, command, tmp_path, write_config):
    assert command("report", write_config(CONFIG)).code == 1
    stored(CONFIG, times, replace(TARGET, device="Other"))
    config = stored(CONFIG, times)
    assert command("report", config).out.count("<section>") == 2
    assert command("report", config, "--target", "OTHER").out.count("<section>") == 1
    assert "try other-132sm" in command("report", config, "--target", "h100").err
    assert "not written by gemm-tuner" in command("report", config, "-o", config).err
    assert "not a regular file" in command("report", config, "-o", ".").err
    assert "--out is the folder" in command("report", config, "--out", "r.html").err


@pytest.mark.parametrize("config", sorted(cpp.ROOT.glob("configs/*.yaml")), ids=lambda x: x.stem)
def test_every_shipped_roofline_fits_its_frame(config):
    model = load_config(config)
    target, results = next(iter(Store(cpp.ROOT / "generated").load_all().items()))
    plot = roofline(summarise(model, target, results).points, target)
    places = [(x.x, y) for x in plot.dots for y in (x.untuned_y, x.winner_y)]
    places += [corner for roof in plot.roofs for corner in roof.corners]
    assert all(LEFT <= x <= RIGHT and TOP <= y <= BOTTOM for x, y in places)
    assert all((x.winner_y < x.untuned_y) for x in plot.dots if x.point.speedup > 1.02)


@pytest.mark.parametrize("sizes", ["[1, 4], seq_len: [16, 64]", "[4, 1], seq_len: [64, 16]"])
def test_attention_with_as_many_tokens_shows_the_longest_sequences(stored, command, sizes):
    text = f"layers: [{{name: b, hidden_size: 16, heads: 2, batch_size: {sizes}}}]"
    config = stored(text, lambda call: (30 if call.problem.batch == 2 else 10, 10))
    report = unescape(command("report", config, "--format", "markdown").out)
    row = next(x for x in report.splitlines() if x.startswith("| b_scores"))
    assert row.endswith("| 3.00× | 3.00× | 1.00× |")
    assert report.count("is left out") == report.count("@64: fp16") == 2


def test_a_layer_that_is_not_tuned_is_named_once(stored, command):
    config = stored(CONFIG + "      - {name: many, m: [8, 9], n: 8, k: 8}", times)
    assert "counts: new @1, many\n" in unescape(
        command("report", config, "--format", "markdown").out
    )
    assert "(new @1, many)" in command("render", config).err
