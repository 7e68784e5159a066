"""What is done to a product before it is stored."""

from enum import Enum, StrEnum
from typing import Self


class Activation(Enum):
    IDENTITY = "identity"
    RELU = "relu"
    GELU = "gelu"  # the tanh form
    RELU2 = "relu2"  # squared, and only for experts
    # Gates. The first half of a product's rows is activated, and multiplies the second.
    SWIGLU = "swiglu"
    GEGLU = "geglu"
    CLAMPED_SWIGLU = "clamped_swiglu"  # as in gpt-oss


GATES = Activation.SWIGLU, Activation.GEGLU, Activation.CLAMPED_SWIGLU


class Epilogue(StrEnum):
    """The bias is added first, and then the activation applies.

    Whatever acts on an activation looks it up in a table of its own, so a new one fails loudly
    wherever it is not yet known.
    """

    NONE = "none", False, Activation.IDENTITY
    BIAS = "bias", True, Activation.IDENTITY
    RELU = "relu", False, Activation.RELU
    GELU = "gelu", False, Activation.GELU
    BIAS_RELU = "bias_relu", True, Activation.RELU
    BIAS_GELU = "bias_gelu", True, Activation.GELU
    SWIGLU = "swiglu", False, Activation.SWIGLU
    GEGLU = "geglu", False, Activation.GEGLU
    CLAMPED_SWIGLU = "clamped_swiglu", False, Activation.CLAMPED_SWIGLU
    BIAS_SWIGLU = "bias_swiglu", True, Activation.SWIGLU
    BIAS_GEGLU = "bias_geglu", True, Activation.GEGLU
    BIAS_CLAMPED_SWIGLU = "bias_clamped_swiglu", True, Activation.CLAMPED_SWIGLU
    RELU2 = "relu2", False, Activation.RELU2
    BIAS_RELU2 = "bias_relu2", True, Activation.RELU2

    has_bias: bool
    activation: Activation

    def __new__(
        cls, word: str, has_bias: bool = False, activation: Activation = Activation.IDENTITY
    ) -> Self:
        member = str.__new__(cls, word)
        member._value_, member.has_bias, member.activation = word, has_bias, activation
        return member

    @classmethod
    def of(cls, has_bias: bool, activation: Activation) -> Self:
        return next(x for x in cls if (x.has_bias, x.activation) == (has_bias, activation))

    @property
    def activates(self) -> bool:
        return self.activation is not Activation.IDENTITY

    @property
    def is_gated(self) -> bool:
        return self.activation in GATES

    @property
    def needs_experts(self) -> bool:
        """Whether it is neither the library's nor a gate, and so no linear layer has a default."""
        return self.activation is Activation.RELU2

    @property
    def bias_alone(self) -> "Epilogue":
        return Epilogue.BIAS if self.has_bias else Epilogue.NONE

    def outputs(self, rows: int) -> int:
        """What is left of a product's rows."""
        return rows // 2 if self.is_gated else rows

    def rows(self, outputs: int) -> int:
        return 2 * outputs if self.is_gated else outputs
