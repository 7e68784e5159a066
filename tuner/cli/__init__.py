"""The command line. Each command is the `run` of the module that has its name."""

import gc
import keyword
import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tuner.cli.common.console import say
from tuner.core.errors import TunerError
from tuner.core.files import template_path

COMMANDS = {
    "tune": "Measure what the GPUs' results lack, then render.",
    "render": "Write headers and tables from stored results. Needs no GPU.",
    "shapes": "Validate a config and list its problems. Needs no GPU.",
    "verify": "Check stored winners again, and time them beside the default and other tuners' "
    "methods.",
    "explain": "Say why a problem's winner won, and what limits it. Needs no GPU.",
    "report": "Show what the model gains, as a page or for a pull request. Needs no GPU.",
    "import": "Write a config from a model or a library's log. Needs no GPU.",
    "pack": "Write a checkpoint's weights in our layouts, in a file for each GPU. Needs no GPU.",
    "merge": "Join results from other machines to these. Needs no GPU.",
    "resolve": "Settle git's conflicts in the output folder, render, and stage it. Needs no GPU.",
    "diff": "Say what has changed in the results since OLD. Needs no GPU.",
    "prune": "Drop the results that none of the folder's configs uses. Needs no GPU.",
    "schema": "Print the config's JSON Schema, for editors.",
    "devices": "Say which GPUs, libraries and packages are found.",
}


class _LazyGroup(TyperGroup):
    """Lists empty commands, and imports only the one that is chosen, so that `--help` is quick."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        if name:
            module = import_module(f"{__name__}.{name + '_' if keyword.iskeyword(name) else name}")
            chosen = typer.Typer(add_completion=False, rich_markup_mode=None)
            chosen.command(name, help=COMMANDS[name])(module.run)
            command = typer.main.get_command(chosen)
        return name, command, rest


# Importing Rich would double the time of `--help`.
app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for _name, _summary in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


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
