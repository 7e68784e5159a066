"""`gemm-tuner report`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.common.configs import load_model, stored_results
from tuner.cli.common.console import deliver
from tuner.cli.common.options import GENERATED, Config, Out, Output, TargetName
from tuner.render import is_generated
from tuner.review.report import report
from tuner.review.summary import summarise


class Format(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"


def run(
    config: Config,
    out: Out = GENERATED,
    output: Output = None,
    language: Annotated[
        Format | None,
        typer.Option("--format", help="By default html, or markdown for a FILE that ends in .md."),
    ] = None,
    target: TargetName = None,
) -> None:
    if not language:
        language = Format.MARKDOWN if output and output.suffix.lower() == ".md" else Format.HTML
    model = load_model(config)
    stored = stored_results(model, out, target)
    text = report(model, [summarise(model, *pair) for pair in stored.items()], language)
    if output is None and language is Format.HTML and sys.stdout.isatty():
        output = Path(f"{model.name}.html")
    deliver(text, output, is_generated, "was not written by gemm-tuner; move it, or use another -o")
