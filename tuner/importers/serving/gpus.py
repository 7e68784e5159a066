"""The GPUs that share a model, and each one's place among them."""

from dataclasses import dataclass

from tuner.core.errors import InputError


@dataclass(frozen=True)
class Gpus:
    tensor_parallel: int = 1
    expert_parallel: int = 1

    def __post_init__(self) -> None:
        if self.count % self.tensor_parallel or self.count % self.expert_parallel:
            raise InputError(f"{self.options} are for the same GPUs, so one must divide the other")

    @property
    def count(self) -> int:
        return max(self.tensor_parallel, self.expert_parallel)

    @property
    def in_an_expert(self) -> int:
        """So many neighbouring GPUs have the same experts, and each a part of every one."""
        return self.count // self.expert_parallel

    def cutting(self, is_experts: bool) -> int:
        return self.in_an_expert if is_experts else self.tensor_parallel

    def experts_of(self, rank: int, total: int) -> range:
        each = total // self.expert_parallel
        first = rank // self.in_an_expert * each
        return range(first, first + each)

    @property
    def options(self) -> str:
        counts = {"tensor": self.tensor_parallel, "expert": self.expert_parallel}
        return " ".join(f"--{kind}-parallel {n}" for kind, n in counts.items() if n > 1)
