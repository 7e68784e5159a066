"""Reads a YAML config into a model: document (syntax), schema (values), entries (meaning)."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tuner.config.document import Document, Location, read_document
from tuner.config.entries import Entry
from tuner.config.schema import EntrySettings, TopSettings, validate
from tuner.core.errors import FieldError, InputError, PlanError
from tuner.core.model import Experts, Layer, Linear, Model
from tuner.core.names import identifier, module_name
from tuner.core.plans.gates import most_tokens
from tuner.core.problem import Pass
from tuner.core.target import Conditions
from tuner.kernels.defaults import default_plan
from tuner.kernels.invariant.order import obstacle_to
from tuner.kernels.workspace import Fitted, size_for

MAX_CALLS = 100_000


def load_config(path: Path) -> Model:
    """Raises `InputError`, with the file, line and key, at the first thing that is wrong."""
    document = read_document(path)
    content = document.content
    if not isinstance(content, dict | list):
        raise document.error((), "a config is a mapping with `layers`, or just the list of layers")
    bare = isinstance(content, list)
    pairs = content.items() if isinstance(content, dict) else [("layers", content)]
    # Such keys only hold anchors.
    settings = {key: value for key, value in pairs if not key.startswith(("_", "x-"))}
    top = validate(TopSettings, settings, document, ())
    if not top.layers:
        example = "- {name: qkv, in_features: 768, out_features: 2304, tokens: 16}"
        raise document.error(("layers",), f"list at least one layer, such as `{example}`")

    unused = top.model_fields_set & EntrySettings.model_fields.keys() - {"name"}
    layers = tuple(_layers(top, document, () if bare else ("layers",), unused))
    reason = "applies to none of the layers, so it has no effect"
    return Model(
        name=module_name(top.name or path.stem),
        path=path,
        conditions=_conditions(top, layers),
        targets=top.targets,
        targets_line=document.line(("targets",)),
        layers=layers,
        warnings=tuple(str(document.error((key,), reason)) for key in sorted(unused)),
    )


def read_layer(keys: dict[str, object]) -> Linear | Experts:
    """Reads one entry from Python values, such as `torch.bfloat16`. It needs no `tokens`."""
    texts = {key: str(getattr(value, "__name__", value)) for key, value in keys.items()}
    try:
        own = validate(EntrySettings, {"tokens": "1"} | texts, Document(Path()), ())
    except InputError as error:  # There is no file or line to name.
        raise InputError(str(error).partition(": ")[2]) from None
    layer = Entry.of(own, EntrySettings()).layers(())[0]
    if not (described := layer.linear or layer.experts):
        raise InputError("give the keys of a linear layer or of experts")
    return described


def _conditions(top: TopSettings, layers: Iterable[Layer]) -> Conditions:
    own = Conditions(cache=top.cache, overlap=top.overlap, batch_invariant=top.batch_invariant)
    if top.workspace is not None:
        return own.naming(top.workspace)
    return own.as_kind(Fitted, size_for(x.problem for layer in layers for x in layer.calls))


def _check_room_for_defaults(layers: list[Layer], named: int | None) -> None:
    kinds = (x.experts or x.linear for x in layers if not (x.linear and x.linear.is_classic))
    for p in (x.problem(1) for x in kinds if x):
        workspace_bytes = size_for([p]) if named is None else named
        if p.is_beyond_library:
            try:
                default_plan(p, workspace_bytes)
            except PlanError as error:
                advice = "split the layer" if named is None else "raise `workspace`"
                raise FieldError(
                    "experts" if p.experts else "quantization", f"{error}; {advice}"
                ) from error
        elif p.epilogue.is_gated and not most_tokens(p, workspace_bytes):
            raise FieldError("epilogue", "a gate needs a `workspace` that holds a token's product")


def _check_weights_are_still(layers: list[Layer]) -> None:
    """Under overlap a kernel reads A early, so A must be weights. No kernel takes a batch."""
    for layer in layers:
        if any(call.pass_ is not Pass.FORWARD for call in layer.calls):
            raise FieldError("passes", "`overlap` is for forward passes; split the config")
        if layer.block and not layer.linear and any(x.problem.batch == 1 for x in layer.calls):
            raise FieldError("heads", "with `overlap`, one head's keys would be taken for weights")


def _check_invariance(layers: list[Layer], named: int | None) -> None:
    for layer in layers:
        if not (kind := layer.linear or layer.experts):
            raise FieldError("batch_invariant", "it is for linear layers and experts")
        if any(call.pass_ is not Pass.FORWARD for call in layer.calls):
            raise FieldError("passes", "`batch_invariant` is for forward passes; split the config")
        if reason := obstacle_to(kind.problem(1), named):
            raise FieldError("batch_invariant", f"it {reason}")


def _layers(
    top: TopSettings, document: Document, prefix: Location, unused: set[str]
) -> Iterator[Layer]:
    """Takes the keys that apply to each entry out of `unused`."""

    @contextmanager
    def blaming(where: Location, own: EntrySettings) -> Iterator[None]:
        try:
            yield
        except FieldError as error:
            if error.field in top.model_fields_set - own.model_fields_set - {"name"}:
                reason = f"for the layer on line {document.line(where)}, {error.reason}"
                raise document.error((error.field,), reason) from error
            raise document.error((*where, error.field), error.reason) from error

    # Lists multiply out, so the problems are counted before any is made.
    entries, calls = [], 0
    for index, content in enumerate(top.layers):
        where = (*prefix, index)
        own = validate(EntrySettings, content, document, where)
        with blaming(where, own):
            entry = Entry.of(own, top)
        entries.append((where, own, entry))
        unused -= entry.keys_in_use()
        calls += entry.size()
        if calls > MAX_CALLS:
            raise document.error(where, f"this makes over {MAX_CALLS} problems; split the config")

    taken: dict[str, tuple[str, Location]] = {}
    for where, own, entry in entries:
        with blaming(where, own):
            layers = entry.layers(taken)
            _check_room_for_defaults(layers, top.workspace)
            if top.overlap:
                _check_weights_are_still(layers)
            if top.batch_invariant:
                _check_invariance(layers, top.workspace)
        for layer in layers:
            word = identifier(layer.name)
            if word in taken:
                other, there = taken[word]
                clash = "is taken by" if other == layer.name else f"is `{word}` in C++, as is"
                reason = f"{layer.name!r} {clash} the layer on line {document.line(there)}"
                raise document.error((*where, "name"), f"{reason}; rename one")
            taken[word] = layer.name, where
            yield layer
