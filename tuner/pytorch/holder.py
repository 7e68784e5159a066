"""What differs between switched layers of one quantised format and another: their tensors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from tuner.core.errors import InputError
from tuner.core.weight_format import WeightFormat
from tuner.packing.packed import Packed

# A weight, its scales and any zero points, in our layout.
Held = tuple[Any, Any, Any]


def check_vacant(layer: Any, replaced: Iterable[str]) -> None:
    """These parameters are None while ours are held, so no call would see a new one."""
    for name in replaced:
        if layer._parameters.get(name) is not None:
            raise InputError(f"{name} was assigned after the switch; switch the model again")


def refilled(parameters: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    """One that was assigned meanwhile stays."""
    return parameters | {name: x for name, x in theirs.items() if parameters.get(name) is None}


class Holder(ABC):
    """Keeps a layer's tensors as a call needs them, and shows the checkpoint's to all else."""

    replaced: ClassVar[tuple[str, ...]] = ()  # the parameters that are None meanwhile

    @abstractmethod
    def pack(self, layer: Any) -> Packed:
        """From a layer that is not switched, and leaving it as it is. May raise `InputError`."""

    @abstractmethod
    def hold(self, layer: Any, packed: Packed) -> None: ...

    @abstractmethod
    def held(self, layer: Any) -> Held | None:
        """None if a library has since widened the weight."""

    @abstractmethod
    def plain_state(self, state: dict[str, Any]) -> dict[str, Any]:
        """A layer's dictionary as it was before `hold`. The one given stays as it is."""

    @abstractmethod
    def load(self, layer: Any, plain_load: Callable[[], None]) -> None:
        """In place, so that a captured graph sees what was loaded."""

    @abstractmethod
    def widened(self, quantization: WeightFormat, weight: Any, scales: Any, zeros: Any) -> Any:
        """The weight's values, in fp32."""
