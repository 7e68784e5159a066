"""A loader of random weights for vLLM.

Its own dummy weights are nearly constant. A card draws less power on those, and a router sends all
tokens to the same few experts.
"""

import torch
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.base_loader import BaseModelLoader

from benchmarks.vllm_engine import RANDOM_WEIGHTS

SPREAD = 0.02  # of a matrix's values, in any format
NUMBER_SPREAD = 4  # of the stored numbers, before their scales


@register_model_loader(RANDOM_WEIGHTS)
class RandomLoader(BaseModelLoader):
    def download_model(self, model_config):
        pass

    def load_weights(self, model, model_config):
        torch.manual_seed(0)
        for path, parameter in model.named_parameters():
            fill(path.rpartition(".")[2], parameter.data)


def fill(name, tensor):
    if name.endswith(("shape", "g_idx", "indices")) or not tensor.ndim:
        return
    if "scale" in name and tensor.dtype is torch.uint8:
        tensor.random_(119, 121)  # exponents of two, from 127
    elif "scale" in name:
        tensor.uniform_(0.8, 1.2).mul_(SPREAD / NUMBER_SPREAD)
    elif "zero" in name:
        tensor.view(torch.uint8).fill_(0x88)
    elif not tensor.is_floating_point():
        # Leaving out 0 centres the nibbles on 8. With a mean, every token would give one output.
        low, high = torch.empty(2, tensor.nbytes, dtype=torch.uint8, device=tensor.device)
        pairs = low.random_(1, 16) + 16 * high.random_(1, 16)
        tensor.copy_(pairs.view(tensor.dtype).view_as(tensor))
    elif tensor.ndim == 1 and name == "weight":
        tensor.fill_(1)
    else:
        spread = NUMBER_SPREAD if tensor.itemsize == 1 else SPREAD
        tensor.copy_(spread * torch.randn_like(tensor, dtype=torch.bfloat16))
