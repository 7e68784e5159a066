"""transformers saves plain models, and quantises to FP8 by block."""

from unittest.mock import patch

from transformers import AutoModelForCausalLM, FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.quantizers.quantizer_finegrained_fp8 import FineGrainedFP8HfQuantizer

from tests.packing.written import models
from tests.packing.written.twins import save_as_twin, save_loaded_twin, saved_tensors


def write(name, folder):
    if name.startswith("fp8"):
        settings = FineGrainedFP8Config(modules_to_not_convert=["lm_head", "shared_expert_gate"])
        # It asks for a GPU, which only running the model needs.
        with patch.object(FineGrainedFP8HfQuantizer, "validate_environment"):
            (_write_apart if name == "fp8" else _write_stacked)(settings, folder)
    else:
        model = {"bf16": models.mixture, "gpt-oss-bf16": models.gpt_oss}[name]()
        model.save_pretrained(folder, max_shard_size="1500KB")
        save_loaded_twin(folder)


def _write_stacked(settings, folder):
    """By default it would part the experts but not their scales, and could not load that."""
    models.mixture().save_pretrained(plain := folder.with_name("plain"))
    model = AutoModelForCausalLM.from_pretrained(plain, quantization_config=settings)
    model.save_pretrained(folder, save_original_format=False)

    # Its loader can keep stacked experts in FP8, but drops their scales if asked to widen them.
    tensors, reader = saved_tensors(folder), Fp8Dequantize(None)
    for key in [x for x in tensors if f"{x}_scale_inv" in tensors]:
        tensors[key] = reader._dequantize_one(tensors[key], tensors.pop(f"{key}_scale_inv"))
    save_as_twin(folder, tensors)


def _write_apart(settings, folder):
    """Published checkpoints have a matrix and its scales for each expert."""
    model = models.with_experts_apart(models.mixture())
    tensors = model.state_dict()
    matrices = {key: x for key, x in tensors.items() if key.endswith("_proj.weight")}
    tensors |= FineGrainedFP8HfQuantizer(settings).get_quantize_ops().convert(matrices)
    model.config.quantization_config = settings
    model.save_pretrained(folder, state_dict=tensors)
    save_loaded_twin(folder, quantization_config=FineGrainedFP8Config(dequantize=True))
