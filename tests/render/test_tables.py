"""NAME.hpp and NAME.py, compiled and imported."""

import sys
from dataclasses import asdict, replace

import pytest

from tests import cpp
from tests.standins.gpu import TARGET
from tests.standins.results import generate, make_result
from tuner.core.plans.plan import DEFAULT, Classic, Lt

PASSES = "forward", "backward_weights", "backward_activations"


def varied(call):
    p = call.problem
    attributes = "algo", "tile", "split_k", "reduction", "swizzle", "option", "stages"
    lt = Lt(**{name: p.k + i for i, name in enumerate(attributes)}, inner_shape=p.n, cluster=p.m)
    plan = {37: DEFAULT, 32: Classic(algo=104)}.get(p.m, lt)
    return make_result(p, plan, default_is_wrong=p.m == 8)


def run_cpp(folder, *sources):
    paths = [folder / f"unit{i}.cpp" for i in range(len(sources))]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source)
    cpp.gxx(*paths, "-o", folder / "program")
    return cpp.run(folder / "program")


def test_cpp_and_python_look_ups_agree_with_the_results(tmp_path, import_file):
    targets = TARGET, replace(TARGET, version="13.2.0")
    model = generate(cpp.ROOT / "tests/awkward.yaml", tmp_path, varied, targets)
    module = import_file(tmp_path / "model.py")
    lines, expected = [], []
    for index, table in enumerate(module.tables):
        for call in model.calls:
            p, result = call.problem, varied(call)
            first, last = call.tokens or (0, 0)
            problem = module.Problem(**asdict(p))
            row = module.find(table, problem)
            assert row is module.find(table, call.layer, last, call.pass_)
            assert row.plan == module.Plan(**vars(result.winner.plan))
            assert row.default_is_wrong == result.default_is_wrong
            assert module.find(table, row.problem_at(first)).layer == call.layer

            for ask in (
                problem,
                *(row.problem_at(tokens) for tokens in (first - 1, first, last + 1)),
                module.Problem(**vars(problem) | {"ldc": p.ldc + 1}),
                module.Problem(**vars(problem) | {"accumulate": True}),
                module.Problem(**vars(problem) | {"epilogue": "relu"}),
                module.Problem(**vars(problem) | {"residual": False}),
                module.Problem(**vars(problem) | {"weight_dtype": None}),
            ):
                names = "m n k lda ldb ldc batch stride_a stride_b stride_c accumulate"
                sizes = ", ".join(str(getattr(ask, x)).lower() for x in names.split())
                head = f"Type::{p.dtype}, Type::{p.out_dtype}, '{p.transa}', '{p.transb}'"
                weights = ask.weight_dtype or p.dtype
                tail = f"Epilogue::{ask.epilogue}, {int(ask.residual)}, Type::{weights}"
                lines.append(f"show(model::find(model::tables[{index}], Problem{{")
                lines.append(f"{head}, {sizes}, {tail}}}));")
                expected.append(module.find(table, ask))
            for tokens in (0, first, last, 1000):
                ask = f'Layer{{"{call.layer}"}}, {tokens}, Pass::{call.pass_}'
                lines.append(f"show(model::find(model::tables[{index}], {ask}));")
                expected.append(module.find(table, call.layer, tokens, call.pass_))

    fields = " << ' ' << ".join(f"r->plan.{name}" for name in [*asdict(Lt(algo=0))][1:])
    printed = run_cpp(
        tmp_path,
        f"""#include "model.hpp"
        #include <iostream>
        using namespace gemm_tuned;
        void show(const Row* r) {{
          if (r) std::cout << r->layer << ' ' << r->last_tokens << ' '
                           << int(r->pass) << ' ' << r->default_is_wrong << ' '
                           << int(r->plan.kind) << ' ' << {fields};
          std::cout << '\\n';
        }}
        int main() {{ {" ".join(lines)} }}""",
    )

    def show(row):
        kind = ("default", "classic", "lt", "heuristic").index(row.plan.kind)
        words = (
            row.layer,
            row.last_tokens,
            PASSES.index(row.pass_),
            int(row.default_is_wrong),
            kind,
            *(getattr(row.plan, name) for name in asdict(Lt(algo=0)) if name != "kind"),
        )
        return " ".join(map(str, words))

    assert None in expected
    assert printed.splitlines() == [show(row) if row else "" for row in expected]


def test_headers_stand_alone_twice_together_and_in_two_units(tmp_path, write_config, import_file):
    generate(write_config("- {name: p, m: 20, n: 4, k: 6, passes: all}", "a.yaml"), tmp_path)
    generate(write_config("- {name: p, m: [2, 3], n: 4, k: 6, passes: all}", "b.yaml"), tmp_path)
    generate(
        write_config("- {in_features: 2, out_features: 3, tokens: 1}", "c.yaml"),
        tmp_path,
        targets=(),
    )
    main = """#include "a.hpp"
        #include "a.hpp"
        #include "b.hpp"
        #include "c.hpp"
        namespace here = a::targets::stand_in_gpu_132sm_cublas_13_1_0;
        static_assert(here::classic::p[0] == 102 && here::classic::p[2] == 105);
        static_assert(b::targets::stand_in_gpu_132sm_cublas_13_1_0::classic::p_3x4x6[0] == 102);
        static_assert(a::find(a::tables[0], a::p)->problem.m == 20);
        static_assert(a::tables[0].classic[0].ids[2] == 105);
        static_assert(c::tables.size() == 0 && c::linear_3x2.problem(5).n == 5);
        const void* rows();
        int main() { return rows() != here::rows; }"""
    run_cpp(
        tmp_path, main, '#include "a.hpp"\nconst void* rows() { return a::tables[0].rows.begin(); }'
    )
    assert import_file(tmp_path / "a.py").tables[0].classic == {"p": (102, 102, 105)}
    cpp.run(sys.executable, "-I", "-S", tmp_path / "c.py")


@pytest.mark.parametrize(
    "stem",
    [
        "class",
        "std",
        "3d",
        "main",
        "clock",
        "é*\\",
        "M_PI",
        "exit",
        "size_t",
        "typing",
        "<script>\n",
    ],
)
def test_awkward_names_and_strings_stay_text(tmp_path, write_config, import_file, stem):
    names = ["int", "tables", "EOF", "linux", "0.mlp-up", "__x__", "a b", "Type", "rows", "all"]
    names += ["INT_MAX", "SEEK_SET", "st_mtime", "lambda", "None", "no", "classic", "a.."]
    layers = [
        f"- {{name: {x}, in_features: 2, out_features: 3, tokens: 1, passes: all}}" for x in names
    ]
    text = 'a "b" */ ??/ é\n#error no\\'
    model = generate(
        write_config("\n".join(layers), f"{stem}.yaml"),
        tmp_path,
        lambda call: make_result(call.problem, summary=text),
        [replace(TARGET, device=text)],
    )
    source = f"""#include <sys/stat.h>
        #include <climits>
        #include <cmath>
        #include <cstdio>
        #include <cstdlib>
        #include "{model.name}.hpp"
        static_assert(INT_MAX > 0 && M_PI > 3, "the program's macros are as they were");
        #undef M_PI
        int main() {{
          std::printf("%s", {model.name}::tables[0].target.device);
          for (const auto& layer : {model.name}::linear_layers) std::printf("|%s", layer.name);
        }}"""
    assert run_cpp(tmp_path, source).split("|") == [text, *names]
    module = import_file(tmp_path / f"{model.name}.py")
    assert [module.tables[0].target.device, *module.linear_layers] == [text, *names]
