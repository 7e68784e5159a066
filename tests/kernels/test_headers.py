"""The kernels' headers, and what each family says that it includes."""

import pytest

from tests import cpp
from tests.standins.library import request_for
from tuner.core.dtypes import DType
from tuner.core.epilogue import Epilogue
from tuner.core.plans.plan import kernels_of
from tuner.core.problem import Problem
from tuner.formats import FORMATS
from tuner.kernels.headers import included
from tuner.tuning.families import families_for

FOLDER = cpp.ROOT / "templates/kernels"


def test_each_header_compiles_by_itself(tmp_path):
    paths = sorted(FOLDER.rglob("*.cuh"))
    assert len({path.stem for path in paths}) == len(paths)
    source = tmp_path / "all.cu"
    # A copy for each gets past `#pragma once`, and so one run of nvcc serves.
    parts = []
    for index, path in enumerate(paths):
        text = "\n".join(x.text for x in included(path.relative_to(FOLDER).as_posix()))
        parts.append(f"namespace alone_{index} {{\n{text}\n}}\n")
    source.write_text("".join(parts) + "".join(f'#include "{path}"\n' for path in paths))
    cpp.nvcc("-std=c++17", "-arch=sm_90a", "--ptx", source, "-o", tmp_path / "all.ptx")


@pytest.mark.parametrize("format_", FORMATS)
@pytest.mark.parametrize(("tokens", "experts"), [(2, 0), (100, 0), (1, 8), (40, 8)])
def test_a_familys_digest_covers_the_headers_of_its_kernels(format_, tokens, experts):
    p = Problem.of(
        *(512, tokens, 256, "T"),
        dtype=DType.BF16,
        epilogue=Epilogue.SWIGLU,
        quantization=format_,
        quantize_inputs=format_.is_fp8 and not experts,
        experts=experts,
        top_k=experts // 4,
    )
    request, checked = request_for(p), 0
    for family in families_for(p, 90):
        covered = {*included(*family.headers(p))}
        for variant in family.variants(request)[:6]:
            for kernel in kernels_of(family.build(request, variant)):
                assert {*kernel.headers} <= covered, family.name
                checked += 1
        if not p.is_quantised:
            assert not {"fp8", "four_bits", "narrow"} & {x.stem for x in covered}
    assert checked
