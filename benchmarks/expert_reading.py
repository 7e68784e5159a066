"""The floor for an experts layer: one launch that only reads the chosen experts' weights."""

import torch
import triton
import triton.language as tl

# A block has 128 threads, and each makes eight loads of 16 bytes.
WARPS, BLOCK_WORDS = 4, 4096


@triton.jit
def _read(rows, chosen, digests, words: tl.constexpr, block: tl.constexpr):
    """A block stores one word that depends on all that it read, so that no load is dropped."""
    part, turn = tl.program_id(0), tl.program_id(1)
    row = rows + tl.load(chosen + turn).to(tl.int64) * words
    at = part * block + tl.arange(0, block)
    values = tl.load(row + at, at < words, 0)
    tl.store(digests + turn * tl.num_programs(0) + part, tl.xor_sum(values, 0))


def reading(layer, stacks, counts):
    """Has a peer's form. An expert's weights and scales lie in one row, and each is read once.

    The list of distinct experts is made beforehand, so it costs no time.
    """
    arrays = [x.flatten(1).view(torch.uint8) for stack in stacks for x in stack.arrays]
    # Rows of whole cache lines keep every load aligned.
    padding = arrays[0].new_zeros(layer.experts, -sum(x.shape[1] for x in arrays) % 128)

    def call(weights, inputs):
        (rows,), chosen = weights, inputs.ids.unique()
        grid = triton.cdiv(rows.shape[1], BLOCK_WORDS), len(chosen)
        digests = rows.new_empty(grid[::-1])

        def run():
            _read[grid](rows, chosen, digests, rows.shape[1], BLOCK_WORDS, num_warps=WARPS)
            return digests

        return run

    return [torch.cat([*arrays, padding], 1).view(torch.int32)], torch.clone, call
