"""What one quantisation block says: its method, and which matrices it takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from tuner.core.errors import InputError
from tuner.importers.checkpoint import Settings
from tuner.importers.name_list import NameList
from tuner.importers.weight import Weight
from tuner.importers.weight_formats import (
    WeightFormat,
    format_of_block,
    format_of_group,
    named_format,
)

# Where quantisers list the modules that they leave alone, and the only ones that they take.
_SPARED = (
    *("modules_to_not_convert", "llm_int8_skip_modules", "skip_modules", "ignored_layers"),
    *("ignore", "exclude", "exclude_modules", "linear_weights_not_to_quantize"),
)
_TAKEN = "modules_in_block_to_quantize", "block_name_to_quantize", "quantized_layers"


@dataclass(frozen=True)
class Scheme:
    method: str
    formats: list[tuple[NameList, WeightFormat]]  # of the matrices that each list names
    format: WeightFormat  # of any others
    spared: NameList
    taken: list[NameList]  # a matrix is quantised only if it is in each of these
    takes_head: bool

    def quantises(self, weight: Weight) -> bool:
        if weight.is_router or (weight.is_head and not self.takes_head):
            return False
        # Quantisers replace layers, and leave a bare parameter as it is.
        if {"Linear", "Conv1D"}.isdisjoint(weight.classes):
            return False
        return any(
            all(x.has(paths, weight.classes) for x in self.taken)
            and not self.spared.has(paths, weight.classes)
            for paths in _paths(weight)
        )

    def format_of(self, weight: Weight) -> WeightFormat:
        """A list that has its name goes first, then one with a pattern, then one with its class."""
        paths = next(_paths(weight))
        own = (
            x
            for kinds in ((), weight.classes)
            for names, x in self.formats
            if names.has(paths, kinds)
        )
        found = next(own, self.format)
        # FP8 stays as the model has it, whereas `pack` gives 4-bit weights a row for each output.
        # Experts are quantised as linear layers, however the plain model stacks them.
        if found.quantization.is_fp8 and weight.layout != "out_in" and weight.experts == 1:
            return WeightFormat(obstacle="FP8 with a row for each input")
        return found.for_inputs(weight.in_features)


def read_scheme(block: Settings) -> Scheme | None:
    """None if it leaves every weight as it is, as one for the KV cache alone does."""
    method = " ".join(str(block[key]) for key in ("quant_method", "quant_algo") if block.get(key))
    groups = {name: x for name, x in _mapping(block, "config_groups").items() if _has_weights(x)}
    if not groups and (method == "compressed-tensors" or block.get("quant_algo", "") is None):
        return None
    taken = [names for key in _TAKEN if (names := _names(block, key))]
    if groups:
        taken.append([name for group in groups.values() for name in _targets(group)])
    if method == "mxfp4":
        taken.append(["experts"])
    return Scheme(
        method=method[:60] or "an unknown method",
        formats=[*_formats(block, groups)],
        format=format_of_block(block),
        spared=NameList(_spared(block)),
        taken=[*map(NameList, taken)],
        # A group takes whatever its targets name, and other quantisers must be asked for the head.
        takes_head=bool(groups or block.get("lm_head")),
    )


def _has_weights(group: object) -> bool:
    """A group is its settings, or only its targets if its name is a preset's."""
    return not isinstance(group, dict) or bool(group.get("weights"))


def _spared(block: Settings) -> Iterator[str]:
    for key in _SPARED:
        yield from _names(block, key)
    # GPTQModel's rules, and AutoRound's settings for single layers.
    yield from (f"re:{x[2:]}" for x in _names(block, "dynamic") if x.startswith("-:"))
    for name, own in _mapping(block, "extra_config").items():
        if isinstance(own, dict) and own.get("bits") in (16, 32):
            yield name


def _targets(group: Any) -> list[str]:
    return _names(group if isinstance(group, dict) else {"targets": group}, "targets") or ["Linear"]


def _formats(block: Settings, groups: Settings) -> Iterator[tuple[NameList, WeightFormat]]:
    """ModelOpt also writes groups, but only its algorithms say how scales lie."""
    if block.get("expert_dtype") not in (None, "fp8"):
        yield NameList(["experts"]), WeightFormat()
    yield from _exceptions(block)
    if not block.get("quant_algo"):
        for is_pattern, (name, group) in product((False, True), groups.items()):
            targets = (x for x in _targets(group) if x.startswith("re:") == is_pattern)
            yield NameList(targets), format_of_group(name, group, block.get("format"))
    elif isinstance(layers := block.get("quantized_layers"), dict):
        names: dict[WeightFormat, list[str]] = {}
        for name, own in layers.items():
            algorithm = own.get("quant_algo") if isinstance(own, dict) else None
            names.setdefault(named_format(algorithm), []).append(name)
        yield from ((NameList(each), found) for found, each in names.items())


def _exceptions(block: Settings) -> Iterator[tuple[NameList, WeightFormat]]:
    """The settings that GPTQModel's rules and AutoRound give single layers."""
    rules = block.get("dynamic")
    patterns = rules.items() if isinstance(rules, dict) else ()
    owns = {f"re:{x.removeprefix('+:')}": own for x, own in patterns if not x.startswith("-:")}
    for name, own in (owns | _mapping(block, "extra_config")).items():
        if isinstance(own, dict):
            yield NameList([name]), format_of_block(block | own)


def _names(block: Settings, key: str) -> list[str]:
    """A list, a list of lists, a mapping's keys, or one text with commas."""
    match block.get(key):
        case None | bool():
            return []
        case str(text):
            return [text] if text.startswith("re:") else [x.strip() for x in text.split(",") if x]
        case list(items) | dict(items):
            return [str(x) for item in items for x in (item if isinstance(item, list) else [item])]
    raise InputError(f"the quantisation block: {key} is not a list of names")


def _mapping(block: Settings, key: str) -> Settings:
    if not isinstance(value := block.get(key) or {}, dict):
        raise InputError(f"the quantisation block: {key} is not a mapping")
    return value


def _paths(weight: Weight) -> Iterator[set[str]]:
    """What a list may call it, for each expert in it: checkpoints store experts one by one."""
    paths = {weight.path, weight.stored_as or weight.path}
    # A list may have been written for the language model alone.
    paths |= {x.replace("language_model.", "", 1) for x in paths}
    if weight.experts > 1:
        module, _, name = weight.path.rpartition(".")
        paths |= {module, f"{module}.*.{name.replace('gate_up', 'gate')}"}
    for expert in range(weight.experts):
        yield {x.replace("*", str(expert)) for x in paths}
