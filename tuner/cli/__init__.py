"""The command line. A command imports its stages when it runs, so that `--help` is quick."""

import gc
import json
import os
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.completion import layer_names
from tuner.cli.console import say
from tuner.core.errors import TunerError
from tuner.core.files import template_path
from tuner.core.problem import Pass
from tuner.core.results.result import Effort

# Importing Rich would double the time of `--help`.
app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML list of layers.")]
Configs = Annotated[list[Path], typer.Argument(metavar="CONFIG...", help="YAML lists of layers.")]
OtherConfigs = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[CONFIG]...", help="Configs that have moved or were never rendered."),
]
Out = Annotated[Path, typer.Option(help="The folder of generated files and their results.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Device = Annotated[int, typer.Option(min=0, help="The GPU's index.")]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Just this layer or block. May be repeated.",
        autocompletion=layer_names,
    ),
]
Cublas = Annotated[
    str | None,
    typer.Option(
        "--cublas",
        "--rocblas",
        metavar="PATH",
        help="The BLAS that your application links: the library, its folder, torch or cupy.",
    ),
]
LibraryOnly = Annotated[
    bool, typer.Option("--library-only", help="Use no generated kernels, and no plans in pieces.")
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, stdout.")
]
TargetName = Annotated[
    str | None,
    typer.Option("--target", metavar="NAME", help="Just the targets with this in their names."),
]
GENERATED = Path("generated")


class Format(StrEnum):
    HTML = "html"
    MARKDOWN = "markdown"


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gemm-tuner {version('gemm-tuner')}")
        raise typer.Exit


def _print_cmake_module(asked: bool) -> None:
    if asked:
        print(template_path("cmake/GemmTuner.cmake").resolve())
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
    _cmake: Annotated[
        bool,
        typer.Option(
            "--cmake-module", callback=_print_cmake_module, help="Print the CMake module's path."
        ),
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
    prune: Annotated[
        bool, typer.Option("--prune", help="Then drop the results that no config uses.")
    ] = False,
    device: Annotated[
        str | None,
        typer.Option(metavar="GPUS", help="An index, a list such as 0,2, or all; default 0."),
    ] = None,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Use a Ray cluster's GPUs: HOST:PORT, auto or local."),
    ] = None,
    cublas: Cublas = None,
) -> None:
    """Measure what the GPUs' results lack, then render."""
    from tuner.cli.agenda import TuneOptions
    from tuner.cli.gpus import Gpus
    from tuner.cli.tuning import run

    request = TuneOptions(effort, budget, retune, only or [], library_only, prune)
    run(configs, out, request, Gpus(device, ray, cublas))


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
    list_files: Annotated[
        bool, typer.Option("--list", help="Also print each generated file's path, for a build.")
    ] = False,
) -> None:
    """Write headers and tables from stored results. Needs no GPU."""
    from tuner.cli.models import load_models
    from tuner.cli.rendering import run
    from tuner.results.store import Store

    files = run(
        load_models(configs),
        Store(out),
        check=check,
        allow_untuned=allow_untuned,
        library_only=library_only,
    )
    if list_files:
        print(*files, sep="\n")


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
    from tuner.cli.verifying import VerifyOptions, run

    run(config, out, VerifyOptions(only or [], samples, seed, as_json), device, cublas)


@app.command()
def explain(
    config: Config,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A layer.", autocompletion=layer_names)
    ],
    out: Out = GENERATED,
    tokens: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The token count, or a BLAS call's n; else the first."
        ),
    ] = None,
    pass_: Annotated[Pass | None, typer.Option("--pass", help="The pass; else the first.")] = None,
    target: TargetName = None,
) -> None:
    """Say why a problem's winner won, and what limits it. Needs no GPU."""
    from tuner.cli.explaining import run

    run(config, name, out, target, tokens, pass_)


@app.command()
def report(
    config: Config,
    out: Out = GENERATED,
    output: Output = None,
    language: Annotated[
        Format | None,
        typer.Option("--format", help="By default html, or markdown for a FILE that ends in .md."),
    ] = None,
    target: TargetName = None,
) -> None:
    """Show what the model gains, as a page or for a pull request. Needs no GPU."""
    from tuner.cli.reporting import run

    implied = Format.MARKDOWN if output and output.suffix.lower() == ".md" else Format.HTML
    run(config, out, target, language or implied, output)


@app.command("import")
def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A Hugging Face model name, folder or config.json; a TunableOp CSV; or a log from "
            "CUBLASLT_LOG_LEVEL=2, HIPBLASLT_LOG_LEVEL=2 or HIPBLASLT_LOG_MASK=32.",
        ),
    ],
    output: Output = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    tokens: Annotated[
        str | None,
        typer.Option(metavar="COUNTS", help="For a model: counts and ranges, such as 1..64,1024."),
    ] = None,
    dtype: Annotated[
        str | None, typer.Option(metavar="TYPE", help="For a model: by default, its own.")
    ] = None,
    fuse: Annotated[
        bool, typer.Option("--fuse", help="For a model: join q/k/v, and gate/up.")
    ] = False,
    fuse_gates: Annotated[
        bool,
        typer.Option("--fuse-gates", help="As --fuse, and with gate/up's activation fused in."),
    ] = False,
    tensor_parallel: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For a model: shard it over N GPUs.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="For a log: keep the N costliest GEMMs.")
    ] = None,
) -> None:
    """Write a config from a model or a library's log. Needs no GPU."""
    from tuner.cli.importing import ImportOptions, run

    run(source, ImportOptions(tokens, dtype, fuse, fuse_gates, tensor_parallel, top), output, force)


@app.command()
def merge(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="SOURCE...", help="Results files, or folders that hold them."),
    ],
    out: Out = GENERATED,
) -> None:
    """Join results from other machines to these. Needs no GPU."""
    from tuner.cli.merging import run

    run(sources, out)


@app.command()
def resolve(configs: OtherConfigs = None, out: Out = GENERATED) -> None:
    """Settle git's conflicts in the output folder, render, and stage it. Needs no GPU."""
    from tuner.cli.models import load_models
    from tuner.cli.resolving import run

    run(load_models(configs or []), out)


@app.command()
def diff(
    old: Annotated[
        str, typer.Argument(metavar="OLD", help="An output folder, or a revision in git.")
    ],
    out: Out = GENERATED,
) -> None:
    """Say what has changed in the results since OLD. Needs no GPU."""
    from tuner.cli.diffing import run

    run(old, out)


@app.command()
def prune(
    configs: OtherConfigs = None,
    out: Out = GENERATED,
    forget: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A config that is gone; deletes its files. May repeat."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be dropped.")
    ] = False,
) -> None:
    """Drop the results that none of the folder's configs uses. Needs no GPU."""
    from tuner.cli.models import load_models
    from tuner.cli.pruning import run
    from tuner.results.store import Store

    run(Store(out), load_models(configs or []), forget or [], dry_run=dry_run)


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from tuner.config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))


@app.command()
def devices(cublas: Cublas = None) -> None:
    """Say which GPUs, libraries and packages are found."""
    from tuner.cli.inventory import run

    run(cublas)


def main() -> None:
    # A large config is millions of objects with no cycles, which the collector would visit often.
    gc.set_threshold(100_000)
    try:
        try:
            app(prog_name="gemm-tuner")
        finally:
            if sys.stdout:  # a full disk may show only now
                sys.stdout.flush()
    except TunerError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        # Python would try stdout again as it exits, and report that too.
        with suppress(OSError, AttributeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"{error.filename or 'cannot write the output'}: {error.strerror or error}", 2)


def _fail(message: str, code: int) -> None:
    with suppress(OSError):
        say(f"error: {message}")
    sys.exit(code)
