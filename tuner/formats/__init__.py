"""The formats of quantised weights. Each has a module here, with its records and its packing."""

from importlib import import_module

from tuner.core.weight_format import UNQUANTISED, GroupSize, WeightFormat
from tuner.packing.packed import CheckpointForm

# Each has `FORMATS`, its records, and `FORMS`, the sets of tensors that checkpoints store it as.
_NAMES = "fp8", "int4", "mxfp4", "nvfp4", "int8"
_MODULES = [import_module(f"{__name__}.{name}") for name in _NAMES]

FORMATS: tuple[WeightFormat, ...] = (UNQUANTISED, *(x for each in _MODULES for x in each.FORMATS))
FORMS: tuple[CheckpointForm, ...] = tuple(x for each in _MODULES for x in each.FORMS)
WORDS = tuple(dict.fromkeys(x.word for x in FORMATS))


def format_named(name: str) -> WeightFormat:
    """Returns the format that results and tables call so. Raises `ValueError` if there is none."""
    if name not in FORMATS:
        raise ValueError(f"{name!r} is not a format of weights")
    return FORMATS[FORMATS.index(name)]


def configured_format(
    word: str, group_size: GroupSize = 128, zero_points: bool = False
) -> WeightFormat:
    """Returns the format that a config's keys choose. A format ignores the keys that it lacks."""
    given = {"quantization": word, "group_size": group_size, "zero_points": zero_points}
    return next(x for x in FORMATS if x.keys.items() <= given.items())


def forms_of(quantization: WeightFormat) -> list[CheckpointForm]:
    """Returns the sets of tensors that checkpoints store a quantised format as."""
    return next([*x.FORMS] for x in _MODULES if quantization in x.FORMATS)
