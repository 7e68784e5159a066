"""The output folder as teams leave it: merged, checked out, renamed, shared and locked."""

import ctypes
import shutil
import subprocess
import sys

import pytest

from tests import cpp
from tests.cli.repository import git
from tests.standins.gpu import TARGET
from tests.standins.results import generate
from tuner.results.store import Store

ONE = "- {name: qkv, in_features: 8, out_features: %d, tokens: %s}\n"
THREE = """
layers:
  - {name: first, in_features: 8, out_features: 8, tokens: [1]}
  - {name: middle, in_features: 8, out_features: 16, tokens: [1]}
  - {name: last, in_features: 8, out_features: 24, tokens: [1]}
"""


@pytest.fixture
def tuned(command, write_config, use_backend, tmp_path):
    use_backend()
    assert command("tune", write_config(THREE)).code == 0
    return tmp_path / "generated"


@pytest.fixture
def unprivileged():
    """Even root is then held to a file's mode."""
    libc, header, sets = (
        ctypes.CDLL(None),
        (ctypes.c_uint32 * 2)(0x20080522),
        (ctypes.c_uint32 * 6)(),
    )
    libc.capget(header, sets)
    usual = sets[0]
    sets[0] &= ~0b110  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
    libc.capset(header, sets)
    yield
    sets[0] = usual
    libc.capset(header, sets)


@pytest.fixture
def branch(tuned, command, tmp_path):
    git(tmp_path, "init", "-b", "main"), git(tmp_path, "add", "."), git(tmp_path, "commit", "-m.")

    def tune_on(name, old, new):
        git(tmp_path, "checkout", "-b", name, "main")
        (tmp_path / "model.yaml").write_text(THREE.replace(old, new))
        assert command("tune", "model.yaml").code == 0
        git(tmp_path, "add", "."), git(tmp_path, "commit", "-m.")

    return tune_on


def test_a_clean_merge_gives_the_files_that_rendering_would(branch, command, tmp_path):
    branch("one", " 8, tokens: [1]", " 8, tokens: [1, 2]")
    branch("two", "24, tokens: [1]", "24, tokens: [1, 2]")
    git(tmp_path, "merge", "one")
    assert command("render", "model.yaml", "--check").code == 0
    (tmp_path / "x.cpp").write_text(
        '#include "model.hpp"\nstatic_assert(model::tables[0].rows.size() == 5);'
    )
    cpp.gxx("-fsyntax-only", "-I", tmp_path / "generated", tmp_path / "x.cpp")


def test_a_checkout_with_crlf_is_up_to_date(branch, command, tmp_path):
    git(tmp_path, "clone", "-c", "core.autocrlf=true", ".", "clone")
    assert b"\r\n" in (tmp_path / "clone/generated/model.hpp").read_bytes()
    for flags in (["--check"], []):
        assert (
            "up to date"
            in command("render", "clone/model.yaml", "--out", "clone/generated", *flags).err
        )
    assert not git(tmp_path / "clone", "status", "--porcelain")


@pytest.mark.parametrize("names", [("enc/model", "dec/model"), ("模型", "编码")])
def test_two_configs_of_one_name_cannot_share_a_folder(command, tmp_path, names):
    for name, size in zip(names, (64, 4096), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.yaml").write_text(ONE % (size, 1))
    first, second = (command("render", f"{name}.yaml", "--allow-untuned") for name in names)
    assert (first.code, second.code) == (0, 2) and "another `name`" in second.err
    assert command("render", f"{names[0]}.yaml", "--allow-untuned", "--check").code == 0
    (tmp_path / f"{names[0]}.yaml").write_text("- {a typo")
    assert command("render", f"{names[1]}.yaml", "--allow-untuned").code == 2


def test_a_config_may_be_edited_copied_or_moved(tuned, command, tmp_path):
    (tmp_path / "new").mkdir()
    shutil.copy(tmp_path / "model.yaml", tmp_path / "new")
    assert command("render", "new/model.yaml").code == 0
    assert (tuned / ".model.config").read_text() == "../model.yaml\n"
    (tmp_path / "model.yaml").unlink()
    (tmp_path / "new/model.yaml").write_text(THREE.replace("first", "edited"))
    assert command("render", "new/model.yaml").code == 0
    assert "edited" in (tuned / "model.hpp").read_text()


@pytest.mark.parametrize(
    ("other", "expected"), [((4096, 1), "64 1 4096 1"), ((64, [2, 3]), "64 1 64 3")]
)
def test_namesakes_in_one_program_keep_their_own_tables(tmp_path, other, expected):
    for name, sizes in {"enc": (64, 1), "dec": other}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "model.yaml").write_text(ONE % sizes)
        generate(folder / "model.yaml", folder)
        (tmp_path / f"{name}.cpp").write_text(
            f'#include "{name}/model.hpp"\n'
            "void show(const gemm_tuned::Linear&, const gemm_tuned::Tables&);\n"
            f"void {name}() {{ show(model::qkv, model::tables); }}"
        )
    (tmp_path / "main.cpp").write_text(
        """#include <cstdio>
        #include "enc/model.hpp"
        void enc(), dec();
        void show(const gemm_tuned::Linear& layer, const gemm_tuned::Tables& tables) {
          std::printf("%d %d ", int(layer.out_features), int(tables[0].rows.end()[-1].last_tokens));
        }
        int main() { enc(), dec(); }"""
    )
    cpp.gxx(*sorted(tmp_path.glob("*.cpp")), "-o", tmp_path / "program")
    assert cpp.run(tmp_path / "program").strip() == expected
    (tmp_path / "both.cpp").write_text('#include "enc/model.hpp"\n#include "dec/model.hpp"')
    with pytest.raises(AssertionError, match="gemm_tuned_config_model"):
        cpp.gxx("-fsyntax-only", tmp_path / "both.cpp")


@pytest.mark.parametrize("spoil", ["unreadable", "dangling", "a file"])
def test_results_that_cannot_be_read_do_not_empty_the_tables(tuned, command, unprivileged, spoil):
    header, results = (tuned / "model.hpp").read_text(), tuned / "results"
    if spoil == "unreadable":
        results.chmod(0)
    else:
        results.rename(tuned / "elsewhere")
        results.symlink_to("gone") if spoil == "dangling" else results.touch()
    done = command("render", "model.yaml", "--allow-untuned")
    assert (
        done.code == 2 and "cannot read" in done.err and (tuned / "model.hpp").read_text() == header
    )
    if spoil == "unreadable":
        results.chmod(0o755)


def test_half_a_copy_of_a_target_does_not_empty_the_tables(tuned, command):
    Store(tuned).path(TARGET).unlink()
    done = command("render", "model.yaml", "--allow-untuned")
    assert done.code == 2 and f"{TARGET.name}.json is missing" in done.err
    shutil.rmtree(tuned / "results" / TARGET.name)
    assert command("render", "model.yaml", "--allow-untuned").code == 0


def test_a_read_only_folder_fails_first_and_only_if_it_must_be_written(
    tuned, command, write_config, use_backend, unprivileged
):
    (tuned / "results/.lock").unlink(missing_ok=True)
    for folder in (tuned, tuned / "results"):
        folder.chmod(0o555)
    backend = use_backend()
    assert command("tune", "model.yaml").code == 0
    done = command("tune", write_config(THREE.replace("[1]", "[2]")))
    assert done.code == 2 and "cannot write to" in done.err and not backend.device.timed
    for folder in (tuned, tuned / "results"):
        folder.chmod(0o755)


def test_a_save_keeps_the_users_lines_and_modes(tuned, command, write_config):
    ignored, path = tuned / "results/.gitignore", tuned / "model.hpp"
    ignored.write_text("mine")
    path.chmod(0o664)
    command("tune", write_config(THREE.replace("[1]", "[2]")))
    assert ignored.read_text() == "mine\n.lock\n" and path.stat().st_mode & 0o777 == 0o664


def test_pruning_can_be_previewed(tuned, command, write_config):
    renamed = write_config(THREE.replace("24", "16"), "renamed.yaml")
    preview = command("prune", renamed, "--forget", "model", "--dry-run")
    assert preview.out == f"{TARGET.name}: fp16 TN 24x1x8\n" and len(Store(tuned).load(TARGET)) == 3
    assert "would delete generated/model.hpp" in preview.err and (tuned / "model.hpp").exists()
    assert command("prune", renamed, "--forget", "model").code == 0
    assert len(Store(tuned).load(TARGET)) == 2 and not [*tuned.glob("*model*")]


def test_rendering_sweeps_up_after_one_that_was_killed(tuned, command):
    (draft := tuned / ".gemm-tuner-0.tmp").write_text("half")
    assert command("render", "model.yaml").code == 0 and not draft.exists()


def test_a_review_folds_what_is_rendered_and_nothing_else(tuned, command, tmp_path):
    (tuned / "my own.py").write_text("x = 1")
    command("render", "model.yaml")
    git(tmp_path, "init")
    files = [x.relative_to(tuned) for x in tuned.rglob("*") if x.is_file()]
    lines = git(tuned, "check-attr", "linguist-generated", *files).splitlines()
    folded = {x.partition(":")[0] for x in lines if x.endswith(": set")}
    assert folded == {"model.hpp", "model.py", "model_kernels.cu", "gemm_tuned.hpp"}


def test_a_mistyped_target_gets_its_line(tuned, command, write_config):
    config = write_config(f"{THREE}targets: h100")
    for name in ("render", "prune", "tune"):
        assert "model.yaml:5: targets: " in command(name, config).err


def test_an_output_that_links_to_itself(tuned, command):
    (tuned / "model.py").unlink()
    (tuned / "model.py").symlink_to("model.py")
    done = command("render", "model.yaml")
    assert done.code == 2 and "leads back to itself" in done.err


@pytest.mark.parametrize("words", ["--help", "schema", "shapes model.yaml", "report model.yaml"])
def test_a_full_stdout(tuned, tmp_path, words):
    line = f'PYTHONPATH="{cpp.ROOT}" "{sys.executable}" -m tuner {words} >/dev/full'
    done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.endswith("No space left on device\n")
    assert "Traceback" not in done.stderr
