"""`import`'s shapes, beside those that vLLM builds for one of several GPUs."""

import pytest

from benchmarks.vllm_shapes import differences, matrices


@pytest.mark.parametrize(
    ("family", "form", "by_experts"),
    [("gpt_oss", "mxfp4", False), ("qwen3_5", "awq", False), ("qwen3_5", "fp8_channel", True)],
)
def test_they_are_the_same(checkpoint, command, tmp_path, family, form, by_experts):
    folder = checkpoint(family, form).folder
    built = matrices(folder, 2, by_experts)
    for gpus in (2, 1):
        sharing = "--tensor-parallel", gpus, "--expert-parallel", gpus if by_experts else 1
        assert command("import", folder, "--fuse", *sharing, "-o", f"{gpus}.yaml").code == 0
    assert differences(built, tmp_path / "2.yaml") == []
    assert differences(built, tmp_path / "1.yaml")
