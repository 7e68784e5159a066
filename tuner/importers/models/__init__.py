"""Drafts a config from a model, and notes whatever it assumes or leaves out."""

from pathlib import Path

from tuner.core.tokens import Counts
from tuner.importers.draft import Draft, Line
from tuner.importers.models.coverage import coverage
from tuner.importers.models.deployment import Deployment
from tuner.importers.models.model_lines import lines_of, spelled

# A server decodes at every small count. Beyond those, neighbours and defaults fill the gaps.
TOKENS = "1..256,1024,4096"


def draft_model(model: Deployment, tokens: tuple[Counts, ...]) -> Draft:
    source, options, built = model.source, model.options, model.built
    top = {"tokens": spelled(tokens)}
    left_out = {x.path for x in model.matrices if not (options.dtype or x.is_tunable)}
    found = built.matrices.of_text() if options.text_only else built.matrices
    path = Path(source).resolve()
    where = (path.parent if path.name == "config.json" else path).name if path.exists() else source
    return Draft(
        title=f"{built.architecture}, from {where}. `count` is how many such matrices it has.",
        notes=model.notes,
        top=[Line(top, "rows of x in a call: counts, or ranges such as 1..256")],
        lines=lines_of(model.layers, tokens, for_engine=options.fuse or options.fuse_gates),
        summary=coverage(model.matrices, left_out, sum(found.unexplained.values()), model.plain),
    )
