"""The operators on a measure, without storing its logits.

For `query [..., D]`, `keys [N, D]` and `bias [N]` or `None`, the logits are `query @ keys.T + bias`, or
`bias − ‖query − key‖` with `score="distance"`. All else is as for the operator without `fused_`.
"""

import torch
from torch import Tensor

from . import _library  # noqa: F401  # registers torch.ops.pattn


def fused_attention(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`attention` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_attention(query, keys, None, torch.tensor([[0.0], [4.0]]))
    tensor([3.])
    """
    return torch.ops.pattn.fused_attention(query, keys, bias, particles, weights, space, score)


def fused_wasserstein(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    p: float = 1.0,
    score: str = "dot",
) -> Tensor:
    """`wasserstein` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_wasserstein(query, keys, None, torch.tensor([[0.0], [4.0]]), torch.tensor([0.0]))
    tensor(3.)
    """
    return torch.ops.pattn.fused_wasserstein(query, keys, bias, particles, target, weights, space, p, score)


def fused_energy_score(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    pairs: int | None = None,
    score: str = "dot",
) -> Tensor:
    """`energy_score` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_energy_score(query, keys, None, torch.tensor([[0.0], [4.0]]), torch.tensor([0.0]))
    tensor(2.2500)
    """
    return torch.ops.pattn.fused_energy_score(query, keys, bias, particles, target, weights, space, pairs, score)


def fused_cross_entropy(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    bandwidth: float,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`cross_entropy` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_cross_entropy(query, keys, None, torch.tensor([[0.0], [4.0]]), torch.tensor([1.0]), 0.0)
    tensor(1.3863)
    """
    return torch.ops.pattn.fused_cross_entropy(query, keys, bias, particles, target, bandwidth, weights, space, score)


def fused_brier_score(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    target: Tensor,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`brier_score` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_brier_score(query, keys, None, torch.tensor([[0.0], [4.0]]), torch.tensor([3.0]))
    tensor(0.1250)
    """
    return torch.ops.pattn.fused_brier_score(query, keys, bias, particles, target, space, score)


def fused_frechet_mean(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`frechet_mean` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_frechet_mean(query, keys, None, torch.tensor([[0.0], [4.0]]))
    tensor([3.])
    """
    return torch.ops.pattn.fused_frechet_mean(query, keys, bias, particles, weights, space, score)


def fused_frechet_median(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`frechet_median` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_frechet_median(query, keys, None, torch.tensor([[0.0], [4.0]]))
    tensor([4.])
    """
    return torch.ops.pattn.fused_frechet_median(query, keys, bias, particles, weights, space, score)


def fused_medoid(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`medoid` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_medoid(query, keys, None, torch.tensor([[0.0], [4.0]]))
    tensor([4.])
    """
    return torch.ops.pattn.fused_medoid(query, keys, bias, particles, weights, space, score)


def fused_mode(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`mode` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_mode(query, keys, None, torch.tensor([[0.0], [4.0]]))
    tensor([4.])
    """
    return torch.ops.pattn.fused_mode(query, keys, bias, particles, weights, space, score)


def fused_topk(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    k: int,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> tuple[Tensor, Tensor]:
    """`topk` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_topk(query, keys, None, torch.tensor([[0.0], [4.0]]), 1)
    (tensor([[4.]]), tensor([0.7500]))
    """
    return torch.ops.pattn.fused_topk(query, keys, bias, particles, k, weights, space, score)


def fused_sample(
    query: Tensor,
    keys: Tensor,
    bias: Tensor | None,
    particles: Tensor,
    count: int,
    weights: Tensor | None = None,
    space: str = "euclidean",
    score: str = "dot",
) -> Tensor:
    """`sample` of the measure that `query` and `keys` score.

    >>> query, keys = torch.ones(1), torch.tensor([[1.0], [3.0]]).log()
    >>> fused_sample(query, keys, None, torch.tensor([[0.0], [4.0]]), 5).shape
    torch.Size([5, 1])
    """
    return torch.ops.pattn.fused_sample(query, keys, bias, particles, count, weights, space, score)
