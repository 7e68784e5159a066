"""Chooses the reader of a quantisation block by its method."""

from collections.abc import Callable

from tuner.core.dtypes import DType
from tuner.formats.mxfp4 import MXFP4
from tuner.importers.checkpoint import Settings
from tuner.importers.quantisation import compressed_tensors, fp8, int4, modelopt, quark
from tuner.importers.quantisation.entries import ListEntry
from tuner.importers.quantisation.names import KEPT
from tuner.importers.quantisation.per_layer import read_layers
from tuner.importers.quantisation.scheme import Rule, Scheme
from tuner.importers.quantisation.settings import EVERY_BLOCK, Block
from tuner.importers.stored_formats import StoredFormat, other


def _read_mxfp4(block: Block) -> Scheme:
    scheme = read_layers(block, lambda _: StoredFormat(MXFP4, bits=4), EVERY_BLOCK)
    scheme.rules.insert(0, Rule([ListEntry("experts")], None, inverted=True))
    scheme.loads_as = DType.BF16  # as transformers widens gpt-oss, which states no type
    return scheme


def _read_unknown(block: Block) -> Scheme:
    return read_layers(block, _unknown_format, None)


def _unknown_format(settings: Block) -> StoredFormat:
    stated = (settings.get(x) for x in ("bits", "nbits", "num_bits"))
    flagged = (x for x in (4, 8) if settings.get(f"load_in_{x}bit"))
    return other("", next(filter(None, (*stated, *flagged)), settings.get("quant_method")))


_READERS: dict[str, Callable[[Block], Scheme]] = {
    "fp8": fp8.read,
    "fbgemm_fp8": fp8.read_fbgemm,
    "awq": int4.read_awq,
    "gptq": int4.read_gptq,
    "auto-round": int4.read_autoround,
    "intel/auto-round": int4.read_autoround,
    "compressed-tensors": compressed_tensors.read,
    "quark": quark.read,
    "mxfp4": _read_mxfp4,
}
# These quantisers ask the model nothing. transformers' own leave alone what it keeps in 16 bits.
_OWN_LISTS = "gptq", "auto-round", "intel/auto-round", "compressed-tensors", "quark"


def is_modelopt(block: Settings) -> bool:
    """ModelOpt's early releases named no method, or that of compressed-tensors."""
    method = method_of(block)
    unnamed = method in ("", "compressed-tensors") and "quant_algo" in block
    return unnamed or method.startswith("modelopt")


def method_of(block: Settings) -> str:
    return str(block.get("quant_method") or "").lower()


def read_scheme(settings: Settings) -> Scheme:
    if is_modelopt(block := Block(settings)):
        return modelopt.read(block)
    method = method_of(block)
    if method not in _READERS and "config_groups" in block:
        method = "compressed-tensors"
    scheme = _READERS.get(method, _read_unknown)(block)
    if method not in _OWN_LISTS:
        scheme.rules.insert(0, Rule([ListEntry(KEPT)], None))
    return scheme
