"""Finds where compiled code touches a register that a wgmma in flight still uses."""

import re

from tests import cpp

_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;|^(\.L_x_\d+):", re.MULTILINE)
_PRODUCT = re.compile(r"GMMA\.64x(\d+)x\S+ R(\d+), (?:R(\d+))?")
_WAIT = re.compile(r"WARPGROUP\.DEPBAR\.LE gsb0, 0x(\d)")


def disassembled(source, folder):
    """Returns one kernel's instructions and labels for sm_90a."""
    path = folder / "kernel.cu"
    path.write_text(f'#define GEMM_TUNED_KERNEL extern "C" __global__\n{source}')
    cpp.nvcc("-arch=sm_90a", "-cubin", path, "-o", path.with_suffix(".cubin"))
    return instructions(cpp.cuda_tool("nvdisasm", "-c", path.with_suffix(".cubin")))


def instructions(listing):
    return [text or label for text, label in _INSTRUCTION.findall(listing)]


def hazards(code):
    """Follows every path, with the registers of the open batch and of each committed one."""
    found, seen, paths = set(), set(), [(0, frozenset(), ())]
    while paths:
        if (state := paths.pop()) in seen or state[0] == len(code):
            continue
        seen.add(state)
        place, batch, running = state
        text = code[place]
        if product := _PRODUCT.search(text):
            batch |= _registers(product[2], int(product[1]) // 2) | _registers(product[3], 4)
            if "gsb0" in text:
                batch, running = frozenset(), (*running, batch)[-8:]
        elif (wait := _WAIT.search(text)) and not text.startswith("@"):
            running = running[max(0, len(running) - int(wait[1])) :]
        elif {*map(int, re.findall(r"\bR(\d+)", text))} & batch.union(*running):
            found.add(text)
        if target := re.search(r"BRA.*\((\.L_x_\d+)\)", text):
            paths.append((code.index(target[1]), batch, running))
        if not re.match(r"BRA `|EXIT", text):
            paths.append((place + 1, batch, running))
    return sorted(found)


def _registers(first, count):
    return frozenset(range(int(first), int(first) + count) if first else ())
