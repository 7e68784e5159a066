import json
import shutil
from dataclasses import replace

import pytest

from tests.standins.gpu import TARGET
from tests.standins.library import FAST, FIRST, Library
from tuner.core.plans.plan import DEFAULT
from tuner.core.results.result import Reject
from tuner.results.store import Store
from tuner.tuning import sweep

CONFIG = """
    workspace: 4KiB
    layers:
      - {name: up, in_features: 16, out_features: 24, tokens: [1, 4], count: 3}
      - {name: twin, in_features: 16, out_features: 24, tokens: 4}
      - {name: raw, m: 8, n: 4, k: 16}
"""


@pytest.fixture
def config(write_config):
    return write_config(CONFIG)


def files(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.glob("*.*")}


def test_shapes_json(command, config):
    rows = json.loads(command("shapes", config, "--json").out)
    assert [(row["name"], row["tokens"]) for row in rows] == [
        ("up", 1),
        ("up", 4),
        ("twin", 4),
        ("raw", None),
    ]
    expected = {
        "pass": "forward",
        "m": 24,
        "n": 4,
        "k": 16,
        "batch": 1,
        "transa": "T",
        "transb": "N",
    }
    expected |= {"lda": 16, "ldb": 16, "ldc": 24, "dtype": "fp16", "out_dtype": "fp16"}
    assert (expected | {"epilogue": "none", "count": 3}).items() <= rows[1].items()
    assert "twin" in command("shapes", config).out


@pytest.mark.parametrize("name", ["shapes", "render", "tune", "verify"])
def test_a_bad_config_is_one_line_and_exit_code_2(command, write_config, name):
    path = write_config("- {m: 1, n: 1, k: '[bold]'}")
    done = command(name, path)
    assert (done.code, done.out) == (2, "")
    assert done.err == f"error: {path}:1: k: '[bold]' is not a whole number from 1 to 2147483647\n"


def test_tune_measures_each_problem_once_and_then_nothing(command, config, use_backend, tmp_path):
    backend = use_backend()
    first = command("tune", config)
    assert first.code == 0 and "measured 3 problems" in first.err
    assert "cuBLAS 13.1.0, loaded from libcublas.so.13" in first.err
    assert "up @4 (+1)" in first.out and "1.250x over the default on 3 problems" in first.out

    written, timed = files(tmp_path / "generated"), len(backend.device.timed)
    assert set(written) == {
        "model.hpp",
        "model.py",
        "model_kernels.cu",
        "gemm_tuned.hpp",
        ".model.config",
        ".gitattributes",
    }
    assert "measured 0 problems" in command("tune", config).err
    assert (files(tmp_path / "generated"), len(backend.device.timed)) == (written, timed)


def test_an_interrupted_run_resumes(command, config, use_backend, monkeypatch):
    def stop_at_the_third(problem, *arguments, **keywords):
        if problem.m == 8:
            raise KeyboardInterrupt
        return sweep.sweep(problem, *arguments, **keywords)

    use_backend()
    with monkeypatch.context() as patch:
        patch.setattr("tuner.tuning.job.sweep", stop_at_the_third)
        assert command("tune", config).code == 130
    assert "measured 1 problem; 2 already" in command("tune", config).err


def test_retuning_with_noise_leaves_generated_files_alone(command, config, use_backend, tmp_path):
    close_race = Library(Library().times | {next(iter(Library().suggestions)): 8.02})
    use_backend(close_race, noise=0.01)
    command("tune", config)
    written = files(tmp_path / "generated")
    for _ in range(2):
        assert command("tune", config, "--retune").out.count("kept") == 3
    assert files(tmp_path / "generated") == written


def test_only_effort_and_workspace_choose_what_is_measured(command, config, use_backend):
    use_backend()
    done = command("tune", config, "--only", "raw", "--effort", "quick")
    assert "measured 1 problem;" in done.err and "3 of 4 problems take the default" in done.err
    assert "measured 2 problems" in command("tune", config).err
    assert "measured 1 problem;" in command("tune", config, "--effort", "normal").err
    config.write_text(config.read_text().replace("4KiB", "8KiB"))
    assert "measured 3 problems" in command("tune", config).err
    assert command("tune", config, "--only", "typo").code == 2


def test_one_problem_that_fails_does_not_stop_the_rest(
    command, write_config, use_backend, tmp_path
):
    use_backend()
    done = command(
        "tune", write_config("[{name: huge, m: 65536, n: 1, k: 65536}, {m: 2, n: 3, k: 4}]")
    )
    assert done.code == 1 and "huge" in done.err and "GiB of GPU memory" in done.err
    assert len(Store(tmp_path / "generated").load(TARGET)) == 1


def test_a_wrong_default_is_warned_of(command, config, use_backend):
    use_backend(Library(faults={DEFAULT: "drops the tail of K"}))
    assert "warning: raw: the default is wrong" in command("tune", config).err


def test_render_gives_the_same_bytes_from_any_folder(command, config, use_backend, tmp_path):
    use_backend()
    command("tune", config)
    elsewhere = tmp_path / "a b" / "out"
    shutil.copytree(tmp_path / "generated/results", elsewhere / "results")
    assert command("render", shutil.copy(config, elsewhere.parent), "--out", elsewhere).code == 0
    for name, (content, _) in files(tmp_path / "generated").items():
        assert (elsewhere / name).read_bytes() == content


def test_render_check_writes_nothing(command, config, use_backend, tmp_path):
    use_backend()
    command("tune", config)
    assert command("render", config, "--check").code == 0
    header = tmp_path / "generated/model.hpp"
    header.write_text("edited")
    done = command("render", config, "--check")
    assert (done.code, header.read_text()) == (1, "edited") and "model.hpp" in done.err


def test_untuned_problems_need_a_flag(command, config, tmp_path):
    done = command("render", config)
    assert done.code == 1 and "4 of 4 problems are not tuned" in done.err
    assert not (tmp_path / "generated").exists()
    assert command("render", config, "--allow-untuned").code == 0


def test_targets_are_all_rendered_unless_some_are_listed(command, config, use_backend, tmp_path):
    use_backend()
    command("tune", config)
    use_backend(device="Other")
    command("tune", config, "--only", "raw")
    header, text = tmp_path / "generated/model.hpp", config.read_text()
    assert '"Other"' in header.read_text() and command("render", config).code == 0

    config.write_text(f"{text}targets: {TARGET.name}")
    assert command("render", config).code == 0 and '"Other"' not in header.read_text()
    config.write_text(f"{text}targets: [other-132sm-cublas-13.1.0]")
    assert "3 of 4 problems are not tuned on other" in command("render", config).err
    config.write_text(f"{text}targets: h100")
    assert "no results for h100; there are results for other" in command("render", config).err


def test_two_configs_cannot_share_a_name(command, config, write_config):
    other = write_config("{name: Model, layers: [{m: 1, n: 1, k: 1}]}", "other.yaml")
    assert command("render", config, other, "--allow-untuned").code == 2


@pytest.mark.parametrize(
    ("library", "code", "status"),
    [
        (Library(), 0, "ok"),
        (Library(Library().times | {FAST: 11}), 1, "slower"),
        (Library(faults={FAST: "does nothing"}), 1, "wrong"),
    ],
)
def test_verify(command, config, use_backend, library, code, status):
    use_backend()
    assert "tune it first" in command("verify", config).err
    command("tune", config)
    use_backend(library)
    shutil.copytree(config.with_name("generated"), config.with_name("copy"))
    assert status in command("verify", config, "--out", "copy").out
    done = command("verify", config, "--json")
    report = json.loads(done.out)
    assert done.code == code and {problem["status"] for problem in report["problems"]} == {status}
    assert (report["speedup"].get("default") == 1.25) == (status == "ok")


def test_verify_leaves_out_a_plan_that_crashed(command, config, use_backend, tmp_path):
    backend, store = use_backend(), Store(tmp_path / "generated")
    command("tune", config)
    crash = Reject(FIRST, "a plan", "it hung", crashed=True)
    results = store.load(backend.target).values()
    store.save(backend.target, *(replace(result, rejects=(crash,)) for result in results))
    use_backend(Library(faults={FIRST: "crashes"}))
    assert command("verify", config).code == 0


def test_a_search_that_a_budget_cut_short_is_redone_without_one(command, config, use_backend):
    use_backend()
    assert "measured 3" in command("tune", config, "--budget", "1e-9").err
    assert "measured 0" in command("tune", config, "--budget", "1e-9").err
    assert command("tune", config).out.count("replaced") == 3
    command("tune", config, "--retune", "--effort", "quick", "--budget", "1e-9")
    assert "measured 0" in command("tune", config, "--effort", "normal").err


def test_a_file_of_the_users_is_never_replaced(command, config, tmp_path):
    (tmp_path / "model.py").write_text("mine")
    done = command("render", config, "--out", ".", "--allow-untuned")
    assert done.code == 2 and (tmp_path / "model.py").read_text() == "mine"
    assert not (tmp_path / "model.hpp").exists()


def test_a_default_that_applies_to_nothing_is_warned_of(command, write_config):
    path = write_config("dtype: bf16\ntokens: 4\nstride_a: 0\nlayers: [{m: 1, n: 1, k: 1}]")
    warnings = [line for line in command("shapes", path).err.splitlines() if "warning" in line]
    assert [line.split(": ")[2] for line in warnings] == ["stride_a", "tokens"]


def test_a_shared_or_noisy_gpu_is_warned_of(command, config, use_backend):
    use_backend(noise=0.01)
    assert "warning" not in command("tune", config).err
    use_backend(noise=0.2).device.shared = True
    said = command("tune", config, "--retune").err
    assert said.count("another process is using the GPU of device 0") == 1
    assert "too noisy to trust: the default differs from itself" in said


def test_a_bias_and_a_layout_each_make_another_problem(command, write_config, use_backend):
    use_backend()
    layers = "[{}, {epilogue: bias}, {weight_layout: in_out}]"
    config = write_config(f"{{in_features: 8, out_features: 8, tokens: 8, layers: {layers}}}")
    assert "measured 3 problems" in command("tune", config).err


def test_a_save_that_fails_stops_the_run(command, config, use_backend, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    use_backend()
    monkeypatch.setattr("os.fsync", full)
    done = command("tune", config)
    assert done.code == 2 and "No space left on device" in done.err


def test_text_in_a_results_file_cannot_drive_the_terminal(command, config, use_backend):
    use_backend(device="\x1b[2J\nerror: card")
    done = command("tune", config), command("explain", config, "raw")
    assert all("\x1b" not in x.out + x.err and "\nerror" not in x.out + x.err for x in done)


def test_shapes_shows_a_gates_limit(command, tmp_path):
    layer = "{name: up, in_features: 64, out_features: 128, epilogue: swiglu, gate_limit: 10}"
    (path := tmp_path / "limited.yaml").write_text(f"tokens: 1\nlayers: [{layer}]\n")
    assert "swiglu limit 10" in command("shapes", path).out
