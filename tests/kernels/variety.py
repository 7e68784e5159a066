"""Chooses a few of many kernels for nvcc, which takes a tenth of a second for each."""

import random
import re

from tests import cpp

_INSTANCE = re.compile(r"^#if GEMM_TUNED_HAS\((\d+)\).*?^#else\n", re.MULTILINE | re.DOTALL)
# These numbers choose instructions or branches. The others are only sizes.
_SHAPES = "width|fold|teams|tiles|blocks_k|narrowing|stays"


def _choices(instance):
    """Each type, flag and shape that a kernel gives its template, with its weights' format."""
    template = re.search(r"^  (\w+<P.*>)::run", instance, re.MULTILINE)[1]
    given = dict(re.findall(r"using (\w\w+) = (.+);", instance))
    given |= re.findall(r"(\w+) = (true|false)", instance)
    given |= re.findall(rf"\b({_SHAPES}) = (\d+)", instance)
    decoder = given.get("Weights"), given["In"]
    # An activation is a function of one or two floats, whichever template calls it.
    activation = given.pop("Activation", None)
    return {activation, *((template, x) for x in (decoder, *given.items()))}


def varied(instances, seed):
    """Some of them, among which each template still has each of its choices."""
    choices = {x: _choices(x) for x in instances}
    order, chosen = random.Random(seed).sample([*choices], len(choices)), []
    while choices[best := max(order, key=lambda x: len(choices[x]))]:
        chosen.append(best)
        choices = {x: own - choices[best] for x, own in choices.items()}
    return chosen


def compile_varied(folder, architecture):
    """The folder's model_kernels.cu, in which the rest become their empty stand-ins."""
    text, number = (folder / "model_kernels.cu").read_text(), int(architecture.rstrip("a"))

    def is_built(match):
        is_specific = "__CUDA_ARCH_FEAT" in match[0]
        return int(match[1]) == number if is_specific else int(match[1]) <= number

    built = [x[0] for x in _INSTANCE.finditer(text) if is_built(x)]
    for instance in {*built} - {*varied(built, architecture)}:
        text = text.replace(instance, "#if 0\n#else\n")
    (source := folder / f"for_{architecture}.cu").write_text(text)
    target = f"-gencode=arch=compute_{architecture},code=sm_{architecture}"
    cpp.nvcc(target, "--cubin", source, "-o", source.with_suffix(".cubin"))
