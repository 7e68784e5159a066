"""The arguments and options that several commands take."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tuner.config import load_config
from tuner.core.errors import InputError


def layer_names(context: typer.Context, incomplete: str) -> list[str]:
    """Offers a shell the layers of the configs that are already on the command line."""
    given = context.params.get("configs") or [context.params.get("config"), *context.args]
    names: dict[str | None, None] = {}
    for path in filter(None, given):
        with suppress(InputError):
            for layer in load_config(Path(path).expanduser()).layers:
                names |= dict.fromkeys((layer.block, layer.name))
    return [name for name in names if name and name.startswith(incomplete)]


Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML list of layers.")]
Configs = Annotated[list[Path], typer.Argument(metavar="CONFIG...", help="YAML lists of layers.")]
OtherConfigs = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[CONFIG]...", help="Configs that have moved or were never rendered."),
]
Out = Annotated[Path, typer.Option(help="The folder of generated files and their results.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Only = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Just this layer or transformer block. May be repeated.",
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
