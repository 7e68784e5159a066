"""Writes summaries as one HTML page that needs nothing else, or as Markdown."""

import math
import re

from jinja2 import Environment, FunctionLoader, StrictUndefined

from tuner.core.files import template_text
from tuner.core.model import Model
from tuner.review.points import Point
from tuner.review.roofline import roofline
from tuner.review.summary import ModelStep, Summary

_TEMPLATES = {"html": "report/report.html.j2", "markdown": "report/report.md.j2"}


def report(model: Model, summaries: list[Summary], language: str) -> str:
    environment = Environment(
        loader=FunctionLoader(template_text),
        undefined=StrictUndefined,
        autoescape=language == "html",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = about, at_least, duration, markdown, roofline, shade, times
    environment.filters |= {f.__name__: f for f in filters}
    experts = any(layer.experts for layer in model.layers)
    parallel = any(x.problem.total_experts for x in model.calls)
    template = environment.get_template(_TEMPLATES[language])
    return template.render(model=model, summaries=summaries, experts=experts, parallel=parallel)


def about(x: Point | ModelStep) -> str:
    """Returns the mark of a winner's time."""
    return "" if x.is_timed else "≈ "


def at_least(x: Point | ModelStep) -> str:
    """Returns the marks of a figure that depends on the peer's time too."""
    return f"≥ {about(x)}" if x.is_bound else about(x)


def duration(microseconds: float) -> str:
    if abs(microseconds) >= 1000:
        return f"{microseconds / 1000:,.2f} ms"
    return f"{microseconds:.{0 if abs(microseconds) >= 100 else 1}f} µs"


def times(speedup: float) -> str:
    return f"{speedup:.2f}×"


def shade(speedup: float) -> int:
    """Returns a percentage of the full colour, which a doubling earns."""
    return round(100 * math.sqrt(min(1, abs(math.log2(speedup)))))


def markdown(value: object) -> str:
    """Escapes text so that it stays text in a table's cell, and mentions nobody."""
    text = re.sub(
        r"[\\`*\[\]<>|&~#@!$]|\b_+|_+\b",
        lambda x: "".join(f"&#{ord(c)};" for c in x[0]),
        str(value),
    )
    return " ".join(text.split())
