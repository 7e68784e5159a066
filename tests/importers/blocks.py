"""Quantisation blocks, as each quantiser writes them."""

SIZES = {"hidden_size": 256, "intermediate_size": 384, "head_dim": 32}
FP8 = {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "version": "gemm"}
GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "sym": True}
AUTOROUND = GPTQ | {"quant_method": "auto-round", "packing_format": "auto_round:auto_gptq"}
AUTOROUND |= {"data_type": "int", "iters": 0, "autoround_version": "0.12.3"}
GPTQMODEL_FP8 = {"quant_method": "fp8", "method": "fp8", "bits": 8, "format": "float8_e4m3fn"}
GPTQMODEL_FP8 |= {"weight_scale_method": "row", "weight_scale_semantics": "inverse"}
MODELOPT = {"quant_method": "modelopt", "quant_algo": "FP8_PB_WO", "producer": {"name": "modelopt"}}
E4M3 = {"num_bits": 8, "type": "float", "strategy": "block", "block_structure": [128, 128]}
NVFP4 = {"num_bits": 4, "type": "float", "strategy": "tensor_group", "group_size": 16}


def int4(size):
    return {"num_bits": 4, "type": "int", "strategy": "group", "group_size": size}


def compressed(*groups, ignore=("lm_head",), **rest):
    """Each group is a target and its weights."""
    own = {f"group_{i}": {"targets": [x], "weights": y} for i, (x, y) in enumerate(groups)}
    return {"quant_method": "compressed-tensors", "config_groups": own, "ignore": ignore} | rest


def quark_layer(**changes):
    weight = {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 0, "symmetric": True}
    inputs = {"dtype": "fp8_e4m3", "qscheme": "per_channel", "ch_axis": 1, "is_dynamic": True}
    return {"weight": weight | changes, "input_tensors": inputs, "output_tensors": None}


def quark(**weight):
    export = {"kv_cache_group": [], "pack_method": "reorder", "weight_format": "real_quantized"}
    block = {"quant_method": "quark", "exclude": ["lm_head"], "export": export}
    return block | {"global_quant_config": quark_layer(**weight), "algo_config": None}


W4A16 = compressed(("Linear", int4(128)))
