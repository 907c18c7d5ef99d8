"""Fused losses with the particles split among the ranks of a process group.

Every rank passes the same `query [R, D]` and `target [R, *point]`, with its own `keys`, `bias` and `particles`,
and gets the loss over all of them, `[R]`. Each must then call `backward` on the same function of it. Ranks
exchange a few numbers per row, and the gradients for `query` and `target`.
"""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from ._library import Object


class _Replicated(torch.autograd.Function):
    """Marks a tensor that every rank has, so that its gradient is the sum of theirs."""

    @staticmethod
    def forward(context: Any, tensor: Tensor, group: dist.ProcessGroup | None) -> Tensor:
        context.group = group
        return tensor.view_as(tensor)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = gradient.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=context.group)
        return total, None


def _stack(own: Tensor, group: dist.ProcessGroup | None) -> Tensor:
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size(group))]
    dist.all_gather(parts, own.detach().contiguous(), group)
    parts[dist.get_rank(group)] = own
    return torch.stack(parts)


def _run(
    head: tuple[Tensor, Tensor, Tensor | None, Tensor, Tensor], group: dist.ProcessGroup | None, **settings: Any
) -> Tensor:
    query, keys, bias, particles, target = head
    query, target = (_Replicated.apply(tensor, group) for tensor in (query, target))  # type: ignore[no-untyped-call, unused-ignore]
    tensors, shard = (
        [query, keys, keys.new_zeros(len(keys)) if bias is None else bias, particles, target],
        Object("sharded"),
    )
    for step in ("open", "measure"):
        tensors.append(_stack(shard.call(step, tensors, **settings)[1][0], group))
    return shard.call("merge", tensors, **settings)[1][0]


def sharded_wasserstein(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    space: str = "euclidean",
    p: float = 1.0,
    score: str = "dot",
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """`fused_wasserstein` over every rank's particles."""
    return _run((query, keys, bias, particles, target), group, loss={"wasserstein": p}, space=space, score=score)


def sharded_cross_entropy(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    bandwidth: float,
    space: str = "euclidean",
    score: str = "dot",
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """`fused_cross_entropy` over every rank's particles."""
    return _run(
        (query, keys, bias, particles, target), group, loss={"cross_entropy": bandwidth}, space=space, score=score
    )


def sharded_energy_score(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    pairs: int,
    space: str = "euclidean",
    score: str = "dot",
    group: dist.ProcessGroup | None = None,
) -> Tensor:
    """`fused_energy_score` over every rank's particles, estimated without bias from `pairs` draws per row.

    The exact score would need every rank's masses.
    """
    return _run((query, keys, bias, particles, target), group, loss={"energy_score": pairs}, space=space, score=score)
