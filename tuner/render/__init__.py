"""Turns a model and its results into source files: the same bytes on any machine, with no GPU."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined

from tuner.model import Model
from tuner.render.filters import FILTERS
from tuner.render.tables import Table

# File name and template.
OUTPUTS = (
    ("{name}.hpp", "tables.hpp.j2"),
    ("{name}.py", "tables.py.j2"),
    ("gemm_tuned.hpp", "gemm_tuned.hpp.j2"),
)


def render(model: Model, tables: list[Table]) -> dict[str, str]:
    """The text of each file, by its name."""
    return {
        file.format(name=model.name): _environment()
        .get_template(template)
        .render(model=model, tables=tables)
        for file, template in OUTPUTS
    }


def _source(name: str) -> str:
    package = Path(__file__).parent.parent
    # A wheel has the templates inside the package, and a checkout has them beside it.
    folder = package if (package / "templates").is_dir() else package.parent
    return (folder / "templates" / name).read_text(encoding="utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FunctionLoader(_source),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(FILTERS)
    environment.globals["verbatim"] = lambda name: _source(name).rstrip()
    return environment
