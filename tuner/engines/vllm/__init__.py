"""The plug-in for vLLM, which calls `register` in each of its processes."""

import logging
import os

# Its layers' attributes and weight layouts are not a stable interface, and misreading one could
# give wrong output. So the plug-in serves only the series that it was tested with.
SERIES = "0.36"

# vLLM's handler shows only the loggers beneath its own.
log = logging.getLogger("vllm.gemm_tuner")


def register() -> None:
    """Does nothing, and imports nothing more, unless one of our variables is set."""
    if not (os.environ.get("GEMM_TUNER_TABLES") or os.environ.get("GEMM_TUNER_MISSES")):
        return
    import vllm

    from tuner.engines.settings import read_settings

    settings = read_settings()
    if not vllm.__version__.startswith(f"{SERIES}."):
        log.warning("gemm-tuner stays out: it is for vLLM %s, not %s", SERIES, vllm.__version__)
        return
    try:
        from tuner.engines.vllm.hooks import install

        install(settings)
    except (ImportError, AttributeError) as error:
        log.warning("gemm-tuner stays out, since this vLLM lacks one of its hooks: %s", error)
