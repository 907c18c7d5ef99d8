"""The operators on measures and points.

A measure is `logits [..., N]` with `particles [N, *point]`, or `[..., N, *point]` when each row has its own.
With `weights [N, Q]`, whose rows sum to 1, particles are `[N, Q, *point]`. A logit of `-inf` masks its particle.
"""

import torch
from torch import Tensor

from . import _library  # noqa: F401  # registers torch.ops.pattn


def p_attention(logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mass of each particle: `[..., N]`, or `[..., N, Q]` with `weights`.

    >>> p_attention(torch.tensor([1.0, 3.0]).log())
    tensor([0.2500, 0.7500])
    """
    return torch.ops.pattn.p_attention(logits, weights)


def attention(logits: Tensor, particles: Tensor, weights: Tensor | None = None, space: str = "euclidean") -> Tensor:
    """The expectation in the space's embedding, `[..., *embedded point]`. It may lie outside the space.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> attention(logits, particles)
    tensor([3.])
    """
    return torch.ops.pattn.attention(logits, particles, weights, space)


def wasserstein(
    logits: Tensor,
    particles: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    p: float = 1.0,
) -> Tensor:
    """The distance `(E dᵖ)^(1/p)` to the point mass at `target [..., *point]`, one value per row.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> wasserstein(logits, particles, torch.tensor([0.0]))
    tensor(3.)
    """
    return torch.ops.pattn.wasserstein(logits, particles, target, weights, space, p)


def energy_score(
    logits: Tensor,
    particles: Tensor,
    target: Tensor,
    weights: Tensor | None = None,
    space: str = "euclidean",
    pairs: int | None = None,
) -> Tensor:
    """`E‖Y − y‖ − ½ E‖Y − Y′‖` in the embedding, for `y = target [..., *point]`, one value per row.

    The second term costs N² per row. With `pairs`, each particle is paired with only that many draws,
    which gives unbiased estimates of the score and of its gradients.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> energy_score(logits, particles, torch.tensor([0.0]))
    tensor(2.2500)
    """
    return torch.ops.pattn.energy_score(logits, particles, target, weights, space, pairs)


def cross_entropy(
    logits: Tensor,
    particles: Tensor,
    target: Tensor,
    bandwidth: float,
    weights: Tensor | None = None,
    space: str = "euclidean",
) -> Tensor:
    """The cross-entropy against labels `∝ exp(−d² / 2 bandwidth²)` around `target [..., *point]`, one per row.

    A bandwidth of 0 labels the nearest particle. Masked particles get no label.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> cross_entropy(logits, particles, torch.tensor([1.0]), 0.0)
    tensor(1.3863)
    """
    return torch.ops.pattn.cross_entropy(logits, particles, target, bandwidth, weights, space)


def brier_score(logits: Tensor, particles: Tensor, target: Tensor, space: str = "euclidean") -> Tensor:
    """The squared error of the masses against a label on the particle nearest to `target`, one per row.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> brier_score(logits, particles, torch.tensor([3.0]))
    tensor(0.1250)
    """
    return torch.ops.pattn.brier_score(logits, particles, target, space)


def frechet_mean(logits: Tensor, particles: Tensor, weights: Tensor | None = None, space: str = "euclidean") -> Tensor:
    """The point of least expected squared distance, `[..., *point]`.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> frechet_mean(logits, particles)
    tensor([3.])
    """
    return torch.ops.pattn.frechet_mean(logits, particles, weights, space)


def frechet_median(
    logits: Tensor, particles: Tensor, weights: Tensor | None = None, space: str = "euclidean"
) -> Tensor:
    """The point of least expected distance, `[..., *point]`.

    A median that sits on a particle passes its gradient to that particle, and none to the logits.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> frechet_median(logits, particles)
    tensor([4.])
    """
    return torch.ops.pattn.frechet_median(logits, particles, weights, space)


def medoid(logits: Tensor, particles: Tensor, weights: Tensor | None = None, space: str = "euclidean") -> Tensor:
    """The particle of least expected distance, `[..., *point]`.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> medoid(logits, particles)
    tensor([4.])
    """
    return torch.ops.pattn.medoid(logits, particles, weights, space)


def mode(logits: Tensor, particles: Tensor, weights: Tensor | None = None, space: str = "euclidean") -> Tensor:
    """The particle with the most mass, `[..., *point]`.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> mode(logits, particles)
    tensor([4.])
    """
    return torch.ops.pattn.mode(logits, particles, weights, space)


def topk(
    logits: Tensor, particles: Tensor, k: int, weights: Tensor | None = None, space: str = "euclidean"
) -> tuple[Tensor, Tensor]:
    """The `k` likeliest particles `[..., k, *point]`, and their masses `[..., k]`, which carry no gradient.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> topk(logits, particles, 1)
    (tensor([[4.]]), tensor([0.7500]))
    """
    return torch.ops.pattn.topk(logits, particles, k, weights, space)


def sample(
    logits: Tensor, particles: Tensor, count: int, weights: Tensor | None = None, space: str = "euclidean"
) -> Tensor:
    """Independent draws, `[..., count, *point]`. They follow `torch.manual_seed`.

    >>> logits, particles = torch.tensor([1.0, 3.0]).log(), torch.tensor([[0.0], [4.0]])
    >>> sample(logits, particles, 5).shape
    torch.Size([5, 1])
    """
    return torch.ops.pattn.sample(logits, particles, count, weights, space)


def distance(a: Tensor, b: Tensor, space: str = "euclidean") -> Tensor:
    """The geodesic distance between `a [..., *point]` and `b [..., *point]`, whose leading dimensions broadcast.

    >>> distance(torch.eye(3)[0], torch.eye(3), "sphere")
    tensor([0.0000, 1.5708, 1.5708])
    """
    return torch.ops.pattn.distance(a, b, space)


def nearest(points: Tensor, particles: Tensor, k: int = 1, space: str = "euclidean") -> tuple[Tensor, Tensor]:
    """The distances and indices, each `[..., k]`, of the particles nearest to `points [..., *point]`.

    >>> nearest(torch.tensor([3.0]), torch.tensor([[0.0], [4.0]]))
    (tensor([1.]), tensor([1]))
    """
    return torch.ops.pattn.nearest(points, particles, k, space)
