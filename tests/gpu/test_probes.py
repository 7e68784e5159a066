"""The tuner's own kernels: the reference ones, against NumPy, and that which holds a stream."""

import time
from contextlib import nullcontext

import numpy as np
import pytest

from tests.standins.arithmetic import TYPES, apply, strided
from tuner.backends import open_backend
from tuner.backends.interface import Arguments, Expectation, Span, Values
from tuner.core.dtypes import MATRIX_TYPES, DType
from tuner.core.problem import Problem


@pytest.fixture(params=[pytest.param(x, marks=getattr(pytest.mark, x)) for x in ("gpu", "amd_gpu")])
def backend(request):
    """The kernels are the same under either vendor."""
    backend = open_backend()
    if backend.target.is_amd != (request.param == "amd_gpu"):
        pytest.skip("CuPy is built for the other vendor")
    return backend


class Buffer:
    def __init__(self, backend, count, dtype, values):
        import cupy

        self.type, self.backend = TYPES[dtype], backend
        self.bytes = cupy.empty(-(-count * dtype.size // 256) * 256, np.uint8)
        self.span = Span(self.bytes.data.ptr, self.bytes.size)
        backend.probes.fill(self.span, dtype, values)

    def get(self):
        self.backend.device.synchronize()
        return self.bytes.get().view(self.type)

    def set(self, host):
        self.backend.device.synchronize()  # the fill is on another stream
        self.bytes.set(host.view(np.uint8))
        self.backend.device.synchronize()


@pytest.mark.parametrize("dtype", [x for x in MATRIX_TYPES if x.startswith(("fp", "bf"))])
def test_fill(backend, dtype):
    def filled(values, dtype=dtype):
        return Buffer(backend, 1 << 16, dtype, values).get().astype(np.float64)

    assert np.isnan(filled(None)).all()
    assert set(filled(Values(1, 8))) == set(range(-8, 9)) - {0}
    uniform, wide = filled(Values(1)), filled(Values(1), DType.FP64)
    assert abs(uniform.mean()) < 0.02 and abs(uniform.std() - 3**-0.5) < 0.02
    # ml_dtypes rounds to fp32 first, which moves a rare tie.
    assert (uniform != wide.astype(TYPES[dtype]).astype(np.float64)).sum() <= 3 * (
        dtype.precision <= 8
    )


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16, DType.FP32, DType.FP64])
@pytest.mark.parametrize("ops", ["NN", "NT", "TN", "TT"])
def test_compare_finds_exactly_the_wrong_elements(backend, dtype, ops):
    p = Problem.of(70, 67, 403, *ops, dtype=dtype, batch=2, lda=410, ldc=72, accumulate=True)
    before = Values(3, 8)
    a, b = (Buffer(backend, x.extent, dtype, Values(i, 8)) for i, x in enumerate((p.a, p.b)))
    c = Buffer(backend, p.c.extent, dtype, before)
    untouched, host = backend.probes.checksum(c.span), c.get()
    product = apply(p.transa, strided(a.get(), p.a)) @ apply(p.transb, strided(b.get(), p.b))
    output = strided(host, p.c)
    output[:] = (2 * product - output.astype(np.float64)).astype(host.dtype)
    call = Arguments(a.span.address, b.span.address, c.span.address, 2, -1, 0, 0)

    c.set(host)
    assert backend.probes.checksum(c.span) != untouched
    assert backend.probes.compare(p, call, Expectation(c.span, before)) is None
    assert backend.probes.checksum(c.span) == untouched

    right = float(output[1, 69, 66])
    output[1, 69, 66] = 30208
    c.set(host)
    assert backend.probes.compare(p, call, Expectation(c.span, before)) == (1, 30208, right)


@pytest.mark.parametrize("dtype", [x for x in DType if x.is_fp8])
def test_compare_reads_every_fp8_code(backend, dtype):
    p = Problem.of(256, 1, 1, dtype=dtype, out_dtype=DType.FP32)
    a, b = Buffer(backend, 256, dtype, None), Buffer(backend, 256, dtype, None)
    c, codes = Buffer(backend, 256, DType.FP32, None), np.arange(256, dtype=np.uint8).view(a.type)
    a.set(codes)
    b.set(np.ones(256, b.type))
    c.set(codes.astype(np.float32))
    call = Arguments(a.span.address, b.span.address, c.span.address, 1, 0, 0, 0)
    wrong = backend.probes.compare(p, call, Expectation(c.span, None))
    assert wrong.elements == (~np.isfinite(codes.astype(np.float32))).sum()


def test_the_hold_hides_the_hosts_work(backend, monkeypatch):
    from tuner.backends.rocm.device import RocmDevice

    if not backend.target.is_amd:  # This is the one method that needs HIP's own library.
        monkeypatch.setattr("tuner.backends.rocm.abi.functions", lambda *_: {})
        monkeypatch.setattr(RocmDevice, "beside_captures", lambda _: nullcontext())
    device, host_us = RocmDevice(backend.device.index, 0), 10_000
    recording = device.record(lambda: time.sleep(host_us / 1e6))
    assert min(device.time([recording] * 3, lambda _: None)) < host_us / 10
