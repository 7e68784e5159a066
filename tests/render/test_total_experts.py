"""Tables tell apart entries that differ only in `total_experts`."""

import json

import pytest

from tests import cpp
from tests.standins.results import generate, make_result
from tuner import NotTunedError, Runtime
from tuner.core.plans.plan import DEFAULT

KEYS = {"experts": 4, "top_k": 2, "hidden_size": 64, "intermediate_size": 32}
LAYERS = [
    KEYS | {"name": "half", "total_experts": 8, "tokens": 1},
    KEYS | {"name": "alone", "tokens": 2},
    KEYS | {"name": "eighth", "total_experts": 32, "tokens": "1..3"},
    KEYS | {"name": "few", "total_experts": 32, "top_k": 8, "tokens": 1},
]


@pytest.fixture
def folder(tmp_path):
    (config := tmp_path / "model.yaml").write_text(json.dumps(LAYERS))
    generate(config, tmp_path, lambda call: make_result(call.problem, DEFAULT))
    return tmp_path


def test_python_finds_the_match_or_else_the_entry_without_it(folder, import_file, use_backend):
    use_backend()
    rt = Runtime(import_file(folder / "model.py"))
    names = [rt.find(**KEYS, total_experts=x) for x in (8, 4, 32, 16)]
    assert names == ["half", "alone", "eighth", "alone"] and rt.find(**KEYS) == "alone"
    assert [rt.token_counts(x) for x in names[:3]] == [{1}, {2}, {1, 2, 3}]
    with pytest.raises(NotTunedError, match=r"the nearest is few, which has total_experts=32$"):
        rt.find(**KEYS | {"top_k": 8, "total_experts": 64})


def test_cpp_finds_each_ones_own_row(folder):
    (source := folder / "main.cpp").write_text("""
        #include <string_view>
        #include "model.hpp"
        constexpr std::string_view owner(const gemm_tuned::Problem& p) {
          for (const auto& row : model::targets::all[0].rows) if (row.covers(p)) return row.layer;
          return "";
        }
        static_assert(owner(model::half.problem(1)) == "half");
        static_assert(owner(model::eighth.problem(1)) == "eighth");
        static_assert(owner(model::alone.problem(2)) == "alone");
        static_assert(owner(model::alone.problem(1)) == "");
    """)
    cpp.gxx("-fsyntax-only", source)
