"""Run by test_cuda.py, in a process of its own whose driver prints each launch."""

from cuda.bindings import driver

from tuner.backends.cuda.kernel import CudaKernel
from tuner.backends.interface import Arguments
from tuner.core.plans.launch import Kernel, Launch, arguments_of

driver.cuInit(0)
kernel = Kernel(name="k", summary="", architecture=90, tokens=9)
idle = []
loaded = CudaKernel(b"image", kernel.name, idle)
for blocks, stream, bias in ((3, 5, 1 << 40), (3, 0, 0), (4, 0, 16)):
    arguments = arguments_of("c bias+8 alpha tokens")
    launch = Launch(kernel=kernel, blocks=blocks, threads=32, arguments=arguments)
    for tokens in (7, 9):
        loaded.launch(launch, Arguments(1, 2, 256, -0.5, 0, 0, stream, bias), tokens)

calls = []
for name in ("cuModuleLoadData", "cuCtxSynchronize", "cuModuleUnload"):
    setattr(driver, name, lambda *_, name=name: calls.append(name))
del loaded
assert len(idle) == 1
loaded = CudaKernel(b"image", kernel.name, idle)
assert not calls and not idle
loaded.close()
del loaded
assert calls == ["cuCtxSynchronize", "cuModuleUnload"] and not idle
