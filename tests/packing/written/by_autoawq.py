"""AutoAWQ rounds, packs and saves. Its search for scales is left out, as it changes no layout."""

import sys
from importlib.util import find_spec, module_from_spec
from unittest.mock import MagicMock, patch

import torch
import transformers.activations
import transformers.modeling_utils

from tests.packing.written import models
from tests.packing.written.twins import save_twin, saved_layers

# These two would import every model, some of which transformers no longer has.
for package in ("awq", "awq.models"):
    sys.modules[package] = module_from_spec(find_spec(package))
# It imports these too, but does not use them here.
sys.modules |= {x: MagicMock() for x in ("datasets", "accelerate", "accelerate.big_modeling")}
vars(transformers.activations).setdefault("PytorchGELUTanh", torch.nn.GELU)

CASES = {
    "awq": (lambda: models.with_experts_apart(models.mixture(torch.float16)), 128),
    "awq-llama": (lambda: models.llama(torch.float16), 64),
    "real-smollm2": (models.smollm2, 64),
}


def write(name, folder):
    from awq.models.llama import LlamaAWQForCausalLM
    from awq.quantize.quantizer import AwqQuantizer
    from awq.utils.packing_utils import dequantize_gemm

    build, group_size = CASES[name]
    model = build()
    settings = {"w_bit": 4, "q_group_size": group_size, "zero_point": True, "version": "GEMM"}
    if name == "awq":
        settings["modules_to_not_convert"] = ["shared_expert_gate"]
    wrapped = LlamaAWQForCausalLM(model, model.config.model_type, False, model.config, None, None)
    with (
        patch.object(AwqQuantizer, "init_quant", return_value=(model.model.layers, {}, None)),
        patch.object(AwqQuantizer, "quantize", AwqQuantizer.pack),
        # It would collect garbage after every layer, which takes most of the time.
        patch("awq.quantize.quantizer.clear_memory"),
    ):
        wrapped.quantize(quant_config=settings)
    wrapped.save_quantized(str(folder))

    def read(qweight, qzeros, scales, **_):
        return dequantize_gemm(qweight, qzeros, scales, 4, group_size).T

    save_twin(folder, {name: read(**x) for name, x in saved_layers(folder, "qweight").items()})
