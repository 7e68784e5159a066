"""Each place that acts on an epilogue has a table of its own, which must know them all."""

import re

from tests.cpp import ROOT
from tuner.backends import reference
from tuner.core.epilogue import Activation, Epilogue
from tuner.core.files import template_text
from tuner.kernels.source import DEVICE_ACTIVATIONS


def test_the_reference_knows_each_and_tells_the_same_ones_apart():
    pairs = {(reference.ACTIVATIONS[x], x.activation) for x in Epilogue}
    assert len(pairs) == len(Activation) == len({code for code, _ in pairs})


def test_the_kernels_know_each_activation():
    structs = re.findall(r"struct (\w+)", template_text("kernels/gemm/epilogues.cuh"))
    assert {DEVICE_ACTIVATIONS[x] for x in Activation} <= set(structs)


def test_the_header_lists_the_same():
    header = (ROOT / "generated/gemm_tuned.hpp").read_text()
    listed = re.search(r"enum class Epilogue \{(.*?)\}", header, re.S)
    assert re.findall(r"\w+", listed[1]) == [*Epilogue]
