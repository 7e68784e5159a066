"""Small checkpoints that each format's own library writes on a CPU, with its reading of them.

`python -m tests.packing.written FOLDER [NAME...]` writes FOLDER/NAME and FOLDER/NAME.twin. The twin
is a plain fp32 checkpoint, whose matrices are what the library reads from the other.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[3]


class Library(NamedTuple):
    """`folder` is where it lies under build/, if it cannot be installed beside the extras."""

    package: str
    folder: str | None = None

    @property
    def path(self):
        return self.folder and ROOT / "build" / self.folder

    @property
    def is_installed(self):
        found = (self.path / self.package).is_dir() if self.folder else find_spec(self.package)
        return all((found, find_spec("torch"), find_spec("transformers")))


class Case(NamedTuple):
    """`quantization` is the name of the format that `import` should give the quantised layers."""

    library: str
    quantization: str
    is_downloaded: bool = False


# Each has a module here, `by_NAME`, with a function `write(name, folder)`.
LIBRARIES = {
    "transformers": Library("transformers"),
    "compressed_tensors": Library("compressed_tensors"),
    "modelopt": Library("modelopt"),
    "autoawq": Library("awq", "autoawq"),
    "autoround": Library("auto_round", "autoround"),
    "gptqmodel": Library("gptqmodel", "gptqmodel"),
}

CASES = {
    "bf16": Case("transformers", "none"),
    "fp8": Case("transformers", "fp8_block"),
    "fp8-stacked": Case("transformers", "fp8_block"),
    "gpt-oss-bf16": Case("transformers", "none"),
    "ct-fp8-channel": Case("compressed_tensors", "fp8_channel"),
    "ct-fp8-block": Case("compressed_tensors", "fp8_block"),
    "ct-w8a8": Case("compressed_tensors", "int8_channel"),
    "ct-w4a16": Case("compressed_tensors", "int4_g128"),
    "ct-w4a16-zp": Case("compressed_tensors", "int4_g128_zp"),
    "ct-nvfp4": Case("compressed_tensors", "nvfp4"),
    "ct-mxfp4": Case("compressed_tensors", "mxfp4"),
    "modelopt-nvfp4": Case("modelopt", "nvfp4"),
    "modelopt-fp8": Case("modelopt", "fp8_channel"),
    "gpt-oss-mxfp4": Case("modelopt", "mxfp4"),
    "awq": Case("autoawq", "int4_g128_zp"),
    "awq-llama": Case("autoawq", "int4_g64_zp"),
    "autoround": Case("autoround", "int4_g128"),
    "autoround-zp": Case("autoround", "int4_g64_zp"),
    "autoround-gptq": Case("autoround", "int4_g32"),
    "gptq": Case("gptqmodel", "int4_g128"),
    "gptq-zp": Case("gptqmodel", "int4_g64_zp"),
    "gptq-v2": Case("gptqmodel", "int4_g128_zp"),
    "real-smollm2": Case("autoawq", "int4_g64_zp", is_downloaded=True),
    "real-distilgpt2": Case("autoround", "int4_g128", is_downloaded=True),
}


def available():
    """Names the cases that need no download, and no library that is absent."""
    installed = {name for name, x in LIBRARIES.items() if x.is_installed}
    return [name for name, x in CASES.items() if x.library in installed and not x.is_downloaded]


def twin_of(folder):
    return folder.with_name(f"{folder.name}.twin")
