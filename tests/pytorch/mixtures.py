"""Tables for mixtures of experts."""

from tests.standins.library import request_for
from tests.standins.results import beaten, generate, make_result
from tuner import backends
from tuner.core.plans.plan import DEFAULT
from tuner.core.tokens import Counts
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.models import draft_model
from tuner.importers.models.deployment import ModelOptions, deploy
from tuner.kernels.experts import tiles
from tuner.kernels.experts.products import Shapes

SHAPES = Shapes(tiles.DEFAULT_WIDTH, tiles.DEFAULT_SHAPE, tiles.DEFAULT_SHAPE)


def write_table(config, counts, folder, unbeaten=()):
    """The path of the module. The `unbeaten` counts keep the default."""
    backend = backends.open_backend()
    tokens = tuple(Counts(n, n) for n in counts)
    source = Checkpoint("-", config.to_json_string().encode())
    (folder / "model.yaml").write_text(draft_model(deploy(source, ModelOptions()), tokens).text())

    def result_of(call):
        if not (p := call.problem).experts:
            return None
        if p.n in unbeaten:
            return make_result(p, DEFAULT)
        return beaten(p, tiles.plan(request_for(p, backend.compiler.architecture), SHAPES))

    generate(folder / "model.yaml", folder, result_of, [backend.target])
    return folder / "model.py"


def error(got, right):
    return ((got.float() - right.float()).norm() / right.float().norm()).item()
