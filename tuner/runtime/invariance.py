"""How a process asks that a token's bits do not depend on its batch. The launcher has the same."""

import os

_VARIABLES = "CUBLAS_BATCH_INVARIANCE_FLAGS", "VLLM_BATCH_INVARIANT"


def unmet_request(is_invariant: bool) -> str:
    """Says why tables must step aside, if they must."""
    if is_invariant:
        return ""
    for name in _VARIABLES:
        if os.environ.get(name, "").strip("0"):
            return f"{name} is set, so a table without `batch_invariant: true` steps aside"
    return ""
