"""A vLLM engine in a process of its own, so that one with the plug-in can race one without."""

import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress

RANDOM_WEIGHTS = "random"  # a `load_format`

_llm = None


class Engine:
    """It starts in the background, and writes all that it prints to `log`."""

    def __init__(self, model, table, log, variables=None, **options):
        self.log = log
        variables = {
            "GEMM_TUNER_TABLES": str(table or ""),
            "VLLM_NO_USAGE_STATS": "1",
            # Otherwise the profiler would not see the worker, and we could not time its steps.
            "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
        } | (variables or {})
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._started = self._process.submit(_start, str(model), log, variables, options)

    def wait(self):
        try:
            self._started.result()
        except Exception as error:
            raise RuntimeError(f"vLLM did not start; see {self.log}") from error

    def run(self, function, *arguments):
        """Returns what `function(llm, *arguments)` gives in the engine's process."""
        self.wait()
        return self._process.submit(_call, function, arguments).result()

    def close(self):
        with suppress(BrokenExecutor):
            self._process.submit(_stop)
        self._process.shutdown()


def _start(model, log, variables, options):
    global _llm
    os.environ |= variables
    with log.open("w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    from vllm import LLM

    if options.get("load_format") == RANDOM_WEIGHTS:
        import benchmarks.vllm_weights  # noqa: F401

    _llm = LLM(model, skip_tokenizer_init=True, **options)


def _call(function, arguments):
    return function(_llm, *arguments)


def _stop():
    """A pool's process runs no exit handlers, and so would wait for vLLM's own for ever."""
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)
