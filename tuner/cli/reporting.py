"""`gemm-tuner report`."""

import sys
from pathlib import Path

from tuner.cli.console import deliver
from tuner.cli.models import load_model, stored_results
from tuner.render import is_generated
from tuner.review.report import report
from tuner.review.summary import summarise


def run(path: Path, out: Path, target: str | None, language: str, output: Path | None) -> None:
    model = load_model(path)
    stored = stored_results(model, out, target)
    text = report(model, [summarise(model, *pair) for pair in stored.items()], language)
    if output is None and language == "html" and sys.stdout.isatty():
        output = Path(f"{model.name}.html")
    deliver(text, output, is_generated, "was not written by gemm-tuner; move it, or use another -o")
