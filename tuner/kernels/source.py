"""Specialises a kernel template for one problem."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache

from jinja2 import StrictUndefined, Template

from tuner.core.dtypes import DType
from tuner.core.epilogue import Activation
from tuner.core.files import template_text
from tuner.core.plans.launch import Argument, Kernel, Launch, kernel_name
from tuner.core.problem import Problem
from tuner.kernels.cards import FIRST_ARCHITECTURE, HOPPER
from tuner.kernels.headers import included

MAX_SIZE = 1 << 24  # keeps a kernel's indices well inside 32 bits

# As primitives.cuh and epilogues.cuh name them.
DEVICE_TYPES = {DType.FP16: "Fp16", DType.BF16: "Bf16", DType.FP32: "Fp32"}
_ACTIVATIONS = {
    Activation.IDENTITY: "Identity",
    Activation.RELU: "Relu",
    Activation.RELU2: "Relu2",
    Activation.GELU: "Gelu",
    Activation.SWIGLU: "Swiglu",
    Activation.GEGLU: "Geglu",
    Activation.CLAMPED_SWIGLU: "ClampedSwiglu",
}


def device_activation(p: Problem) -> str:
    if p.gate_limit:
        # Up to the largest limit, this is as fine as fp32 and keeps the numerator an int.
        limit = Fraction(p.gate_limit).limit_denominator(1 << 23)
        return f"LimitedSwiglu<{limit.numerator}, {limit.denominator}>"
    return _ACTIVATIONS[p.epilogue.activation]


def specialise(
    headers: tuple[str, ...],
    struct: str,
    problem: Problem,
    summary: str,
    *,
    constants: Sequence[tuple[str, Mapping[str, object]]],
    parameters: Mapping[str, str],
    slots: Sequence[str] = (),
    blocks: int,
    threads: int,
    residents: int = 1,
    cluster: int = 1,
    shared_bytes: int = 0,
    architecture: int = FIRST_ARCHITECTURE,
    specific: bool = False,
    overlap: bool = False,
    grain: int = 0,
    stem: str = "",
) -> Launch:
    """A kernel that calls `struct<P, slots...>::run(parameters...)`.

    Its name starts with `stem`, or else with that of the last header.
    P has `In`, `Out` and the `constants`: groups of values, each under its C++ type or `using`.
    For an x in bytes, `In` is fp16, which holds it without loss.
    `parameters` maps each C++ declaration to its argument, as in `{"float* sums": "workspace"}`.
    The compiler leaves registers for `residents` blocks on an SM.
    """
    above = included(*headers)
    stem = stem or above[-1].stem
    inputs = DType.FP16 if problem.dtype.bits == 8 else problem.dtype

    def instance(name: str) -> str:
        return _instance_template().render(
            name=name,
            struct=struct,
            slots=slots,
            types={"In": DEVICE_TYPES[inputs], "Out": DEVICE_TYPES[problem.out_dtype]},
            summary=f"{problem}: {summary}",
            constants=constants,
            parameters=[*parameters],
            threads=threads,
            residents=residents,
            cluster=cluster,
        )

    name = kernel_name(stem, above, instance(stem))
    kernel = Kernel(
        name=name,
        summary=summary,
        architecture=max(architecture, HOPPER) if cluster > 1 or overlap else architecture,
        specific=specific,
        tokens=problem.n,
        headers=above,
        instance=instance(name),
    )
    return Launch(
        kernel=kernel,
        blocks=blocks,
        threads=threads,
        cluster=cluster,
        shared_bytes=shared_bytes,
        overlap=overlap,
        grain=grain,
        version=2 if grain else 1,
        arguments=tuple(map(Argument.parse, parameters.values())),
    )


def scratch_room(workspace_bytes: int) -> int:
    """What steps may take of the workspace. The library keeps an eighth."""
    return workspace_bytes // 8 * 7


@cache
def _instance_template() -> Template:
    text = template_text("kernels/kernel.cu.j2")
    template: Template = Template(text, undefined=StrictUndefined, trim_blocks=True)
    return template
