"""Has transformers build a model with no weights."""

import json
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tuner.core.errors import InputError
from tuner.importers.checkpoint import Checkpoint, Settings, gist
from tuner.importers.models.extras import prediction_layers
from tuner.importers.models.matrices import ModelMatrices, find_matrices
from tuner.importers.models.stored_names import stored_names
from tuner.importers.quantisation import find_schemes
from tuner.importers.quantisation.scheme import Scheme

MAX_REPEATS = 4096
_REPEATS = re.compile(r"(^|_)(layers?|depth|experts)$")
_SIZES = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "vocab_size",
)
_OTHERWISE = (
    "If vLLM serves it, start that with GEMM_TUNER_MISSES=model.yaml, and the plug-in writes its "
    "config. Or import a log"
)
# For a config that names no architecture: from the most complete model down.
_TASKS = (
    *("_FOR_IMAGE_TEXT_TO_TEXT", "_FOR_SPEECH_SEQ_2_SEQ", "_FOR_SEQ_TO_SEQ_CAUSAL_LM"),
    *("_FOR_MASKED_LM", "_FOR_CAUSAL_LM", ""),
)


@dataclass
class Built:
    architecture: str
    dtype: str | None  # as the config states it
    schemes: dict[str, Scheme]  # of its quantisation blocks, by section of the config
    matrices: ModelMatrices
    notes: list[str]
    model: Any  # on the meta device
    prediction_layers: int  # that the config states, and the model lacks


def libraries() -> tuple[Any, Any]:
    """Imports PyTorch and transformers."""
    # Some models would fetch compiled kernels from the hub as they are built.
    os.environ["USE_HUB_KERNELS"] = "NO"
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        import torch
        import transformers
    except ImportError as error:
        reason = f"reading a model needs {error.name}; install gemm-tuner with its `hf` extra"
        raise InputError(reason) from error
    return torch, transformers


def build(checkpoint: Checkpoint) -> Built:
    torch, transformers = libraries()
    source, settings = checkpoint.source, checkpoint.config()
    notes: list[str] = []
    with warnings.catch_warnings(action="ignore"):
        config = _read_config(transformers, settings, source, notes)
        kind = _model_class(transformers, config, source)
        try:
            dtype = config.dtype or config.get_text_config().dtype
            with torch.device("meta"):
                # A config may name implementations on the hub, which are code too.
                eager = {"attn_implementation": "eager", "experts_implementation": "eager"}
                model = kind._from_config(config, dtype=torch.float32, **eager)
        except Exception as error:
            reason = f"transformers cannot build {kind.__name__} from it: {gist(error)}"
            reason = f"{reason.rstrip('.')}. {_OTHERWISE}"
            raise InputError(f"{source}: {reason}") from error

    if kind is not _named_class(transformers, config.architectures):
        guess = f"{kind.__name__} is a guess: `architectures` names no class that transformers has."
        notes.append(guess)
    if sizes := _unstated_sizes(config, settings):
        notes.append(f"The config does not state {', '.join(sizes)}: transformers' defaults hold.")
    schemes = find_schemes(checkpoint, settings, notes)
    stored = _stored_names(model, notes if schemes else [])
    matrices = find_matrices(torch.nn, model, stored)
    predicting = prediction_layers(settings)
    return Built(kind.__name__, dtype and str(dtype), schemes, matrices, notes, model, predicting)


def _read_config(transformers: Any, settings: Settings, source: str, notes: list[str]) -> Any:
    try:
        _check_sizes(settings)
        known = _with_known_types(transformers, settings, notes)
        if not known.get("model_type"):
            raise ValueError("it states no `model_type`, nor an architecture that transformers has")
        # Only from a file does transformers read a config in full. No code lies beside this one.
        with TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(known), encoding="utf-8")
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        if "custom code" in str(error):
            reason = f"this model needs code from its repository, which is never run. {_OTHERWISE}"
        elif "does not recognize this architecture" in str(error):
            reason = f"transformers has no model of type {settings.get('model_type')}. {_OTHERWISE}"
        else:
            reason = f"transformers cannot read it: {gist(error)}"
        raise InputError(f"{source}: {reason}") from error


def _with_known_types(transformers: Any, settings: Settings, notes: list[str]) -> Settings:
    """A model may have a type of its own, and yet name a class that transformers has."""
    known = {
        key: _with_known_types(transformers, value, notes) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in ("quantization_config", "configuration_files")
    }
    stated = settings.get("model_type")
    kind = _named_class(transformers, settings.get("architectures"))
    if kind and str(stated) not in transformers.CONFIG_MAPPING:
        known["model_type"] = kind.config_class.model_type
        what = f"transformers has no type {stated}" if stated else "The config states no type"
        notes.append(
            f"{what}, so this is built as the {kind.__name__} that it names. The model's own code "
            "may differ."
        )
    return known


def _check_sizes(settings: object) -> None:
    """Even on the meta device, each layer and each expert takes time to build."""
    for key, value in settings.items() if isinstance(settings, dict) else ():
        _check_sizes(value)
        if _REPEATS.search(key) and isinstance(value, int) and value > MAX_REPEATS:
            raise ValueError(f"{key} is {value}, and the limit is {MAX_REPEATS}")


def _unstated_sizes(config: Any, settings: Settings) -> list[str]:
    """A size under an older key is found by its value."""
    keys = (config.attribute_map.get(key, key) for key in _SIZES)
    sizes = {key: vars(config).get(key) for key in keys if key not in settings}
    stated = [None, *settings.values()]
    is_whole = not config.sub_configs  # otherwise its parts have the sizes
    return [f"{key} ({size})" for key, size in sizes.items() if is_whole and size not in stated]


def _named_class(transformers: Any, architectures: object) -> Any:
    for name in architectures if isinstance(architectures, list) else ():
        kind = getattr(transformers, str(name), None)
        if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel):
            return kind
    return None


def _model_class(transformers: Any, config: Any, source: str) -> Any:
    if kind := _named_class(transformers, config.architectures):
        return kind
    for task in _TASKS:
        if kind := getattr(transformers, f"MODEL{task}_MAPPING").get(type(config), None):
            return kind[0] if isinstance(kind, tuple) else kind
    raise InputError(f"{source}: it names no architecture that transformers has. {_OTHERWISE}")


def _stored_names(model: Any, notes: list[str]) -> Callable[[str], str]:
    try:
        return stored_names(model)
    except (ImportError, AttributeError, NotImplementedError, ValueError):
        notes.append("The checkpoint's names for its modules are taken to be transformers' own.")
        return str
