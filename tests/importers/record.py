"""Makes the products that the files in `logs/` record. On a GPU, in that folder:

    CUBLASLT_LOG_LEVEL=2 python ../record.py > cublaslt.log
    PYTORCH_TUNABLEOP_ENABLED=1 python ../record.py
    PYTORCH_TUNABLEOP_ENABLED=1 PYTORCH_TUNABLEOP_TUNING=0 PYTORCH_TUNABLEOP_RECORD_UNTUNED=1 \\
        python ../record.py
"""

import os

import torch

FP8, BF16 = torch.float8_e4m3fn, torch.bfloat16


def ones(*shape, dtype=torch.float16):
    return torch.ones(*shape, device="cuda").to(dtype)


for _ in range(3):
    torch.nn.functional.linear(ones(8, 64, dtype=BF16), ones(4096, 64, dtype=BF16))
torch.addmm(ones(96), ones(24, 32), ones(32, 96))
torch._addmm_activation(ones(80), ones(24, 32), ones(32, 80), use_gelu=True)
ones(24, 72).addmm_(ones(24, 32), ones(32, 72), beta=0.5)
ones(24, 96)[:, :32] @ ones(32, 56)
ones(32, 24).t() @ ones(48, 32).t()
ones(6, 24, 16) @ ones(6, 16, 40)
ones(24, 6, 16).transpose(0, 1) @ ones(1, 16, 48).expand(6, 16, 48)
for dtype in (torch.float32, torch.float64, torch.complex64):
    ones(24, 32, dtype=dtype) @ ones(32, 40, dtype=dtype)
torch.backends.cuda.matmul.allow_tf32 = True
ones(24, 32, dtype=torch.float32) @ ones(32, 40, dtype=torch.float32)
one = torch.ones((), device="cuda")
x, weight = ones(16, 64, dtype=torch.float8_e5m2), ones(32, 64, dtype=FP8)
torch._scaled_mm(x, weight.t(), one, one, ones(32, dtype=BF16), out_dtype=BF16)
torch._int_mm(ones(32, 64, dtype=torch.int8), ones(48, 64, dtype=torch.int8).t())

if not os.environ.get("PYTORCH_TUNABLEOP_ENABLED"):
    import cupy
    from nvmath.bindings import cublasLt as lt

    # cuBLASLt's own row-major order, which no library above uses: [24, 32] by [32, 88].
    order, alpha, beta = torch.tensor([1]).int(), torch.ones(1), torch.zeros(1)
    tensors, operands = [ones(24, 32), ones(32, 88), ones(24, 88)], []
    for tensor in tensors:
        layout = lt.matrix_layout_create(
            cupy.cuda.runtime.CUDA_R_16F, *tensor.shape, tensor.stride(0)
        )
        lt.matrix_layout_set_attribute(layout, lt.MatrixLayoutAttribute.ORDER, order.data_ptr(), 4)
        operands += [tensor.data_ptr(), layout]
    head = lt.create(), lt.matmul_desc_create(68, 0), alpha.data_ptr()  # fp32 sums and scalars
    lt.matmul(*head, *operands[:4], beta.data_ptr(), *operands[4:], *operands[4:], 0, 0, 0, 0)

    # What no config can express: a scale for each row, and sums in fp16.
    scales = ones(16, 1, dtype=torch.float32), ones(1, 32, dtype=torch.float32)
    torch._scaled_mm(ones(16, 64, dtype=FP8), weight.t(), *scales, out_dtype=BF16)
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    ones(24, 32) @ ones(32, 104)
torch.cuda.synchronize()
