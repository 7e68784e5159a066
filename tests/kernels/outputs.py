"""What each family, and the default, make of given numbers. The backend is emulated or real."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from tests.standins.library import request_for
from tuner.backends.interface import Arguments
from tuner.backends.runner import Kernels, Runner, default_kernels
from tuner.core.plans.plan import DEFAULT, kernels_of
from tuner.kernels.linear import pipeline, rounded, scale_modes, small_batch

WORKSPACE = 1 << 20


def outputs(backend, p, **inputs):
    """Each plan's words and its y, which is fp32. `inputs` are named as in `Arguments`."""
    request = request_for(p, backend.compiler.architecture)
    request = replace(request, conditions=replace(request.conditions, workspace_bytes=WORKSPACE))
    families = (x.FAMILY for x in (small_batch, pipeline, rounded, scale_modes))
    drafts = [
        x.build(request, x.variants(request)[0])
        for x in families
        if x.applies(p, request.architecture)
    ]
    backend.compiler.start(
        [*(x for plan in drafts for x in kernels_of(plan)), *default_kernels(p, WORKSPACE)]
    )

    device = backend.device
    with (
        device.current(),
        closing(Kernels(backend)) as kernels,
        closing(Runner(backend, p, WORKSPACE, kernels)) as runner,
    ):
        given = {name: x for name, x in inputs.items() if x is not None}
        spans = {name: device.allocate(WORKSPACE) for name in (*given, "c", "workspace")}
        for name, content in given.items():
            device.upload(spans[name].address, content.tobytes())
        addresses = {name: span.address for name, span in spans.items()}
        call = Arguments(alpha=1, beta=0, stream=device.stream, **addresses)
        for plan in [DEFAULT, *drafts]:
            y = np.zeros((p.n, p.m), np.float32)
            device.upload(call.c, y.tobytes())
            runner.launch(plan, call)
            device.synchronize()
            _download(device, call.c, y)
            yield runner.describe(plan), y
        for span in spans.values():
            device.free(span)


def _download(device, address, y):
    if hasattr(device, "buffers"):
        buffer = device.buffers[address]
        y.ravel()[:] = buffer[address - buffer.ctypes.data :][: y.nbytes].view(y.dtype)
    else:
        from cupy.cuda import runtime

        runtime.memcpy(y.ctypes.data, address, y.nbytes, runtime.memcpyDeviceToHost)
