"""Tables for mixtures of experts, in which nothing beat the default."""

from tests.standins.results import generate, make_result
from tuner import backends
from tuner.core.plan import DEFAULT
from tuner.core.tokens import Counts
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.models import ModelOptions, draft_model


def write_table(config, counts, folder):
    """The path of the module."""
    tokens = tuple(Counts(n, n) for n in counts)
    source = Checkpoint("-", config.to_json_string().encode())
    (folder / "model.yaml").write_text(
        draft_model(source, ModelOptions(tokens, None, False, False, 1)).text()
    )

    def result_of(call):
        return make_result(call.problem, DEFAULT) if call.problem.experts else None

    generate(folder / "model.yaml", folder, result_of, [backends.open_backend().target])
    return folder / "model.py"


def error(got, right):
    return ((got.float() - right.float()).norm() / right.float().norm()).item()
