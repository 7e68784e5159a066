"""Each place that acts on an epilogue has a table of its own, which must know them all."""

import re

import pytest

from tests.cpp import ROOT
from tuner.backends import reference
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.files import template_text
from tuner.core.problem import Problem
from tuner.kernels.source import device_activation


def test_the_reference_knows_each_and_tells_the_same_ones_apart():
    pairs = {(reference.ACTIVATIONS[x], x.activation) for x in Epilogue}
    assert len(pairs) == len(Activation) == len({code for code, _ in pairs})


def test_the_kernels_know_each_activation():
    structs = re.findall(r"struct (\w+)", template_text("kernels/gemm/epilogues.cuh"))
    assert {device_activation(Problem.of(2, 1, 1, epilogue=x)) for x in Epilogue} <= set(structs)


@pytest.mark.parametrize("limit", [1, 7.5, 10, 1.702, 254.999])
def test_the_kernels_limit_is_the_configs_in_fp32(limit):
    name = device_activation(Problem.of(2, 1, 1, epilogue=Epilogue.SWIGLU, gate_limit=limit))
    above, below = map(int, re.fullmatch(r"LimitedSwiglu<(\d+), (\d+)>", name).groups())
    assert above < 2**31 and above / below == pytest.approx(limit, rel=2**-23)


def test_the_header_lists_the_same():
    header = (ROOT / "generated/gemm_tuned.hpp").read_text()
    listed = re.search(r"enum class Epilogue \{(.*?)\}", header, re.S)
    assert re.findall(r"\w+", listed[1]) == [*Epilogue]
