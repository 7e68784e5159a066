"""The command line. A command imports its stages when it runs, so that `--help` is quick."""

import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.console import say
from tuner.errors import TunerError
from tuner.result import Effort

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML list of layers.")]
Configs = Annotated[list[Path], typer.Argument(metavar="CONFIG...", help="YAML lists of layers.")]
Out = Annotated[Path, typer.Option(help="The folder of generated files and their results.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Device = Annotated[int, typer.Option(min=0, help="The GPU's index.")]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Just this layer or block. May be repeated."),
]
Cublas = Annotated[
    str | None,
    typer.Option(
        metavar="PATH",
        help="The cuBLAS that your application links: the library, its folder, torch or cupy.",
    ),
]
LibraryOnly = Annotated[
    bool, typer.Option("--library-only", help="Use no generated kernels, and no plans in pieces.")
]
GENERATED = Path("generated")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gemm-tuner {version('gemm-tuner')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Finds the fastest verified way to run each GEMM of a model, and writes it into code."""


@app.command()
def tune(
    configs: Configs,
    out: Out = GENERATED,
    effort: Annotated[
        Effort | None,
        typer.Option(help="How far to search; normal if not given. Redoes results of less effort."),
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="A time limit for each problem or range."),
    ] = None,
    retune: Annotated[
        bool, typer.Option("--retune", help="Measure again. A stored winner stays unless beaten.")
    ] = False,
    only: Only = None,
    library_only: LibraryOnly = False,
    device: Device = 0,
    cublas: Cublas = None,
) -> None:
    """Measure what this GPU's results lack, then render."""
    from tuner.cli.tuning import Request, run

    run(configs, out, Request(effort, budget, retune, only or [], library_only), device, cublas)


@app.command()
def render(
    configs: Configs,
    out: Out = GENERATED,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and fail if a file is out of date.")
    ] = False,
    allow_untuned: Annotated[
        bool, typer.Option("--allow-untuned", help="Give the default to problems with no result.")
    ] = False,
    library_only: LibraryOnly = False,
) -> None:
    """Write headers and tables from stored results. Needs no GPU."""
    from tuner.cli.models import load_models
    from tuner.cli.rendering import run

    run(
        load_models(configs),
        out,
        check=check,
        allow_untuned=allow_untuned,
        library_only=library_only,
    )


@app.command()
def shapes(config: Config, as_json: Json = False) -> None:
    """Validate a config and list its problems. Needs no GPU."""
    from tuner.cli.listing import run

    run(config, as_json)


@app.command()
def verify(
    config: Config,
    out: Out = GENERATED,
    as_json: Json = False,
    only: Only = None,
    samples: Annotated[
        int, typer.Option(min=1, max=10**6, help="How many token counts to draw from each range.")
    ] = 100,
    seed: Annotated[
        int | None, typer.Option(help="Repeats a draw. By default each run draws other counts.")
    ] = None,
    device: Device = 0,
    cublas: Cublas = None,
) -> None:
    """Check stored winners again, and time them beside the default and other tuners' methods."""
    from tuner.cli.verifying import Request, run

    run(config, out, Request(only or [], samples, seed, as_json), device, cublas)


@app.command()
def devices(cublas: Cublas = None) -> None:
    """Say which GPUs, libraries and packages are found."""
    from tuner.cli.inventory import run

    run(cublas)


def main() -> None:
    try:
        app(prog_name="gemm-tuner")
    except TunerError as error:
        say(f"error: {error}")
        sys.exit(error.exit_code)
