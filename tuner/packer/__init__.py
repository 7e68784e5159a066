"""Writes a checkpoint as a file for each GPU, with every layer of its config in our layout."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from tuner.importers.models.deployment import Deployment
from tuner.importers.tensors.contents import Contents
from tuner.packer import checks
from tuner.packer.assembly import assembled
from tuner.packer.files import RankFile, publish
from tuner.packer.layout import Product, Slot, metadata, products_of
from tuner.packer.reader import Reader


class Packer:
    """Holds the checkpoint's headers against its model, and so can refuse it before any write."""

    def __init__(self, model: Deployment, contents: Contents) -> None:
        self._gpus, self._shards = model.options.gpus, contents.shards
        self.products = products_of(model)
        self._others = checks.carried(model, contents)
        self.notes = checks.checked(model, contents, self.products)
        self._reader = Reader(contents, model.matrices)

    @contextmanager
    def writing(self, paths: list[Path]) -> Iterator[Callable[[Product], None]]:
        """Yields what to call with each of the `products`. The files appear as this ends."""
        slots = dict(self._slots())
        with ExitStack() as stack:
            files = [
                stack.enter_context(RankFile(path, slots, metadata(self._gpus, rank)))
                for rank, path in enumerate(paths)
            ]
            yield lambda product: self._write_product(product, files)
            for name in self._others:
                tensor = self._shards.read(name)
                for file in files:
                    file.write(name, tensor)
                del tensor
            publish(files)

    def _slots(self) -> Iterator[tuple[str, Slot]]:
        for product in self.products:
            yield from ((product.name_of(role), product.stored(role)) for role in product.arrays)
        for name in self._others:
            header = self._shards.headers[name]
            yield name, Slot(header.dtype, header.shape)

    def _write_product(self, product: Product, files: list[RankFile]) -> None:
        weight = product.weight
        total = weight.total_experts or weight.experts
        # A tower's experts are never dealt whole.
        gpus = self._gpus if weight.total_experts else replace(self._gpus, expert_parallel=1)
        sharing = gpus.cutting(weight.is_stack)
        for expert in range(total):
            pieces = [self._reader.pieces(x.path, expert, product) for x in weight.sources]
            for rank, file in enumerate(files):
                own = gpus.experts_of(rank, total) if weight.total_experts else range(total)
                if expert in own:
                    for role, array in assembled(product, pieces, rank % sharing, sharing):
                        file.write(product.name_of(role), array, expert - own.start)
            del pieces
        self._reader.forget()
