"""The parts of a checkpoint beside its text model: towers, and prediction layers."""

import re
from collections.abc import Callable
from typing import Any

from tuner.importers.checkpoint import Settings

_TOWER = re.compile(r"vision|visual|image|video|audio|speech|multi_?modal|projector|connector")
_PREDICTION_KEYS = (
    *("num_nextn_predict_layers", "mtp_num_hidden_layers", "mtp_num_layers"),
    *("num_mtp_layers", "num_mtp_modules"),
)


def towers_of(model: Any) -> Callable[[str], bool]:
    """Returns a test of a path: whether it is in a vision or audio tower, or in what joins one."""
    text, head = model.config.get_text_config(), model.get_output_embeddings()
    modules = dict(model.named_modules())
    roots = [path for path, x in modules.items() if getattr(x, "config", None) is text]
    if not roots or roots[0] == "":
        return lambda path: bool(_TOWER.search(path))
    own = f"{roots[0]}.", *(f"{path}." for path, x in modules.items() if x is head)
    return lambda path: not f"{path}.".startswith(own)


def prediction_layers(settings: Settings) -> int:
    """Counts the layers for multi-token prediction that a config states, in any of its parts."""
    stated = (settings.get(key) for key in _PREDICTION_KEYS)
    inner = (prediction_layers(x) for x in settings.values() if isinstance(x, dict))
    return max((x for x in (*stated, *inner) if type(x) is int), default=0)


def is_prediction(name: str, model: Any) -> bool:
    """Checkpoints have those layers under `mtp`, or as more blocks after the model's last."""
    blocks = getattr(model.config.get_text_config(), "num_hidden_layers", 0)
    block = re.search(r"(?:^|\.)layers\.(\d+)\.", name)
    return "mtp" in name or bool(block and int(block[1]) >= blocks)
