import pytest

from tests.standins.library import FAST
from tests.standins.results import generate, make_result
from tuner import InputError
from tuner.engines.settings import MISSES, TABLES, read_settings


@pytest.fixture
def table(tmp_path, write_config):
    (tmp_path / "my tables").mkdir()

    def make(name, out_features=64):
        layer = f"{{name: a, in_features: 64, out_features: {out_features}}}"
        config = write_config(f"tokens: 1\nlayers: [{layer}]", f"{name}.yaml")
        generate(config, tmp_path / "my tables", lambda call: make_result(call.problem, FAST))
        return tmp_path / f"my tables/{name}.py"

    return make


def read(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return read_settings()


def test_paths_may_be_relative_or_repeated_and_have_spaces(table, monkeypatch, tmp_path):
    first, second = table("first"), table("second", 128)
    plain = read(monkeypatch, **{TABLES: f"{first},{second}"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    loose = read(monkeypatch, **{TABLES: f" my tables/first.py , ~/my tables/second.py,{first},"})
    assert loose.tables_digest == plain.tables_digest
    assert loose.tables_digest != read(monkeypatch, **{TABLES: first}).tables_digest


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gone.py", None, "does not exist"),
        ("model.yaml", "tokens: 1", "is not a Python file"),
        ("merged.py", "<<<<<<< HEAD", "cannot be imported: SyntaxError"),
        ("other.py", "x = 1", "other.py"),
    ],
)
def test_what_is_no_table_is_refused(monkeypatch, tmp_path, name, text, message):
    if text:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"^{TABLES}: .*{message}"):
        read(monkeypatch, **{TABLES: tmp_path / name})


def test_a_list_of_empty_paths_is_refused(monkeypatch):
    assert read(monkeypatch, **{TABLES: ""}).tables is None
    with pytest.raises(InputError, match="has commas but no path"):
        read(monkeypatch, **{TABLES: ","})


def test_misses_need_a_file_that_can_be_written(monkeypatch, tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        read(monkeypatch, **{MISSES: tmp_path})
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=f"^{MISSES}: "):
        read(monkeypatch, **{MISSES: tmp_path / "file/missed.yaml"})
