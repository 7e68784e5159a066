"""Saves results on a thread of its own, so that no GPU waits for the disk."""

import operator
import queue
from concurrent.futures import Future, ThreadPoolExecutor

from tuner.core.target import Target
from tuner.results.store import Store
from tuner.tuning.tally import News


class Saver:
    def __init__(self, store: Store) -> None:
        self._store, self._thread = store, ThreadPoolExecutor(1)
        self._unsaved: queue.SimpleQueue[tuple[Target, News]] = queue.SimpleQueue()
        self._saves: list[Future[None]] = []
        self.is_done = False

    def add(self, target: Target, news: News) -> None:
        """Raises the error of an earlier save, since measuring on would be wasted."""
        self._unsaved.put((target, news))
        self._saves.append(self._thread.submit(self._save))
        while self._saves and self._saves[0].done():
            self._saves.pop(0).result()

    def close(self) -> None:
        self._thread.shutdown()
        for save in self._saves:
            save.result()
        self.is_done = True

    def _save(self) -> None:
        """A save reads the whole folder, so it takes all that has come in since the last."""
        batches: dict[Target, News] = {}
        while not self._unsaved.empty():
            target, news = self._unsaved.get()
            batches[target] = News(*map(operator.add, batches.get(target, News()), news))
        for target, (results, faults, pardoned) in batches.items():
            self._store.save(target, *results, faults=faults, pardoned=pardoned)
