"""The names that a checkpoint has for the parameters, which transformers changes on loading."""

from collections.abc import Callable
from typing import Any


def stored_names(model: Any) -> Callable[[str], str]:
    """Returns a function of a name in the model. In a stack of experts, `*` stands for a number."""
    from transformers.conversion_mapping import get_model_conversion_mapping

    changes = get_model_conversion_mapping(model, add_legacy=False)[::-1]
    # Loading renames and then joins tensors, so this parts them first.
    changes.sort(key=lambda change: not hasattr(change, "operations"))
    reverses = [change.reverse_transform() for change in changes]

    def stored(name: str) -> str:
        for reverse in reverses:
            name = reverse.rename_source_key(name)[0]
        return name.removesuffix(".weight")

    return stored
