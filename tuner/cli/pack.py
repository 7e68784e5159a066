"""`gemm-tuner pack`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.common import models
from tuner.cli.common.console import Progress, say
from tuner.core.errors import InputError
from tuner.core.files import holds, require_writable, write_if_changed
from tuner.importers.checkpoint import Checkpoint
from tuner.importers.models import draft_model
from tuner.importers.models.deployment import deploy
from tuner.importers.models.huggingface import libraries
from tuner.importers.tensors.shards import Shards
from tuner.packer import Packer
from tuner.packer.layout import Product, file_names

_CONFIG = "model.yaml"


def run(
    source: Annotated[
        str,
        typer.Argument(metavar="CHECKPOINT", help="A Hugging Face model's name, or its folder."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="FOLDER", help=f"It gets a file for each GPU, and {_CONFIG}."
        ),
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    tokens: models.Tokens = None,
    dtype: models.Dtype = None,
    fuse: models.Fuse = False,
    fuse_gates: models.FuseGates = False,
    tensor_parallel: models.TensorParallel = None,
    expert_parallel: models.ExpertParallel = None,
    text_only: models.TextOnly = False,
) -> None:
    counts = models.counts(tokens)
    options = models.options(dtype, fuse, fuse_gates, tensor_parallel, expert_parallel, text_only)
    paths, config = [output / x for x in file_names(options.gpus)], output / _CONFIG
    for path in (x for x in paths if x.exists() and not force):
        raise InputError(f"{path} exists; choose another folder, or add --force")

    libraries()
    checkpoint = Checkpoint(source)
    if not Path(source).exists():
        # The config alone shows wrong options, and the tensors may take hours to fetch.
        deploy(checkpoint, options)
        require_writable(output)
    model = deploy(checkpoint, options, _shards_of(checkpoint, output))
    assert model.contents
    draft, packer = draft_model(model, counts), Packer(model, model.contents)
    if config.exists() and not (force or holds(config, draft.text())):
        raise InputError(f"{config} exists and differs; choose another folder, or add --force")
    for note in (*draft.notes, *packer.notes):
        say(f"note: {note}")

    require_writable(output)
    with _ending_cleanly():
        _write(packer, paths)
    write_if_changed(config, draft.text())
    for path in (*paths, config):
        say(f"wrote {path}")
    if older := sorted(x.name for x in output.glob("rank-*-of-*.safetensors") if x not in paths):
        say(f"note: These are from another run, and do not fit {_CONFIG}: {', '.join(older)}.")
    say(draft.summary)


@contextmanager
def _ending_cleanly() -> Iterator[None]:
    """On these signals Python would end at once, and leave the drafts."""
    # Under nohup, a hang-up is ignored and must stay so.
    fatal = [x for x in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(x) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def _shards_of(checkpoint: Checkpoint, output: Path) -> Shards:
    if checkpoint.source.endswith(".safetensors"):
        raise InputError(f"give the folder of {checkpoint.source}, where its config.json is too")
    folder = checkpoint.fetched()
    if not folder or not (shards := Shards(folder)).headers:
        raise InputError(f"{checkpoint.source} has no safetensors files, which alone pack reads")
    if output.exists() and output.samefile(folder):
        raise InputError(f"{output} is the checkpoint's own folder, where loaders would read them")
    return shards


def _write(packer: Packer, paths: list[Path]) -> None:
    """Shows a step for each block of the model."""
    blocks: dict[str, list[Product]] = {}
    for product in packer.products:
        blocks.setdefault(product.block, []).append(product)
    with Progress(len(blocks)) as progress, packer.writing(paths) as write:
        for block, products in blocks.items():
            progress.begin(block)
            for product in products:
                write(product)
            progress.end()
