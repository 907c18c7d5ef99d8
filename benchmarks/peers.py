"""The operators in every space, as a careful user would write them in PyTorch.

They check nothing, and take distances from matrix products wherever that is faster, at the price of some digits.
"""

import math

import plain
import torch
from plain import combine, products, straight
from torch import Tensor
from torch.nn.functional import normalize

STEPS = 8
"""Of the iteration for a mean or a median. pattn goes on until rounding stops it."""


def _wrap(angles: Tensor) -> Tensor:
    return angles - math.tau * (angles / math.tau).round()


def _hyperboloid(ball: Tensor) -> Tensor:
    squared = ball.square().sum(-1, keepdim=True)
    return torch.cat([1 + squared, 2 * ball], -1) / (1 - squared)


def _minkowski(x: Tensor, points: Tensor) -> Tensor:
    return products(torch.cat([x[:, :1], -x[:, 1:]], 1), points).clamp_min(1 + 1e-6)


def distances(x: Tensor, particles: Tensor, space: str) -> Tensor:
    """`[rows, N]`."""
    if space == "sphere":
        return products(x, particles).clamp(-1 + 1e-7, 1 - 1e-7).acos()
    if space == "rotation":
        return 2 * products(x, particles).abs().clamp_max(1 - 1e-7).acos()
    if space == "angles":
        return sum(_wrap(y[:, None] - z).square() for y, z in zip(x.T, particles.T, strict=True)).sqrt()
    if space == "hyperbolic":
        return _minkowski(_hyperboloid(x), _hyperboloid(particles)).acosh()
    if space == "spd":
        inverse = torch.linalg.cholesky(x).inverse()[:, None]
        return torch.linalg.eigvalsh(inverse @ particles @ inverse.mT).log().norm(dim=-1)
    if "*" in space:
        return distances(x[:, :4], particles[:, :4], "rotation").hypot(straight(x[:, 4:], particles[:, 4:]))
    return straight(embed(x, space), embed(particles, space))


def embed(points: Tensor, space: str) -> Tensor:
    if space == "angles":
        return torch.stack([points.cos(), points.sin()], -1).flatten(-2)
    if space.startswith("rotation"):
        w, x, y, z = points[..., :4].unbind(-1)
        halves = [0.5 - y * y - z * z, x * y - w * z, x * z + w * y, x * y + w * z, 0.5 - x * x - z * z]
        halves += [y * z - w * x, x * z - w * y, y * z + w * x, 0.5 - x * x - y * y]
        return torch.cat([2 * torch.stack(halves, -1), points[..., 4:]], -1)
    return plain.matrix_function("log", points).flatten(-2) if space.startswith("spd") else points


def _masses(logits: Tensor, weights: Tensor | None) -> Tensor:
    mass = logits.softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    return mass if weights is None else (mass[..., None] * weights).flatten(1)


def _atoms(particles: Tensor, weights: Tensor | None) -> Tensor:
    return particles if weights is None else particles.flatten(0, 1)


def _pick(particles: Tensor, indices: Tensor, space: str) -> Tensor:
    is_shared = particles.dim() == 2 + space.startswith("spd")
    return particles[indices] if is_shared else particles[torch.arange(len(indices))[:, None], indices]


def _potentials(mass: Tensor, points: Tensor, space: str) -> Tensor:
    return (
        mass @ distances(points, points, space)
        if points.dim() == 2 or space.startswith("spd")
        else combine(mass, torch.cdist(points, points))
    )


def p_attention(logits: Tensor, weights: Tensor | None = None) -> Tensor:
    return _masses(logits, weights)


def attention(logits: Tensor, particles: Tensor, space: str = "euclidean", weights: Tensor | None = None) -> Tensor:
    points = embed(particles, space)
    return combine(_masses(logits, None), points if weights is None else (weights[..., None] * points).sum(1))


def wasserstein(
    logits: Tensor, particles: Tensor, target: Tensor, space: str = "euclidean", weights: Tensor | None = None
) -> Tensor:
    return (_masses(logits, weights) * distances(target, _atoms(particles, weights), space)).sum(-1)


def energy_score(
    logits: Tensor,
    particles: Tensor,
    target: Tensor,
    space: str = "euclidean",
    weights: Tensor | None = None,
    pairs: int | None = None,
) -> Tensor:
    mass, points = _masses(logits, weights), embed(_atoms(particles, weights), space)
    within = "hyperbolic" if space == "hyperbolic" else "euclidean"
    apart = distances(embed(target, space), points, within)
    if pairs is None:
        return (mass * (apart - _potentials(mass, points, within) / 2)).sum(-1)
    partners = points[torch.multinomial(mass, pairs, replacement=True)]
    return (mass * (apart - straight(partners.flatten(0, 1), points).unflatten(0, (-1, pairs)).mean(1) / 2)).sum(-1)


def cross_entropy(
    logits: Tensor,
    particles: Tensor,
    target: Tensor,
    bandwidth: float,
    space: str = "euclidean",
    weights: Tensor | None = None,
) -> Tensor:
    points = _atoms(particles, weights)
    is_direct = space in ("euclidean", "simplex") and points.shape[-1] <= 5
    squared = plain.squared(target, points) if is_direct else distances(target, points, space).square()
    labels = (squared * (-0.5 / bandwidth**2)).softmax(-1)
    logs = logits.log_softmax(-1, dtype=labels.dtype)
    return -(labels * (logs if weights is None else (logs[..., None] + weights.log()).flatten(1))).sum(-1)


def brier_score(logits: Tensor, particles: Tensor, target: Tensor, space: str = "euclidean") -> Tensor:
    mass, nearest = _masses(logits, None), distances(target, particles, space).argmin(-1, keepdim=True)
    return mass.square().sum(-1) - 2 * mass.gather(-1, nearest)[:, 0] + 1


def _step(x: Tensor, mass: Tensor, points: Tensor, space: str, median: bool) -> Tensor:
    """One of Karcher's iteration, or for a median of Weiszfeld's."""
    if median:
        apart = _minkowski(x, points).acosh() if space == "hyperbolic" else distances(x, points, space)
        mass = normalize(mass / apart.clamp_min(1e-9), 1, -1)
    if space in ("sphere", "rotation"):
        return plain.sphere_step(x, mass, points, space == "rotation")
    if space == "spd":
        return plain.spd_step(x, mass, points)
    if space == "angles":
        return x + torch.stack([(mass * _wrap(z - y[:, None])).sum(1) for y, z in zip(x.T, points.T, strict=True)], 1)
    if space == "hyperbolic":
        cosh = _minkowski(x, points)
        x = combine(mass * cosh.acosh() * (cosh * cosh - 1).rsqrt(), points)
        return x * (2 * x[:, :1].square() - x.square().sum(1, keepdim=True)).rsqrt()
    if "*" in space:
        return torch.cat([plain.sphere_step(x[:, :4], mass, points[:, :4], True), mass @ points[:, 4:]], 1)
    return combine(mass, points)


step = _step
"""The part of a mean or a median that is compiled, since compiling all of its steps takes minutes."""


def _centre(logits: Tensor, particles: Tensor, space: str, weights: Tensor | None, median: bool) -> Tensor:
    mass, points = _masses(logits, weights), _atoms(particles, weights)
    if space == "spd_log":
        found = _centre(logits, embed(points, space), "euclidean", None, median)
        return plain.matrix_function("exp", found.unflatten(1, points.shape[-2:]))
    if space in ("euclidean", "simplex"):
        x, steps = combine(mass, points), STEPS * median
    else:
        points = _hyperboloid(points) if space == "hyperbolic" else points
        x, steps = _pick(points, mass.argmax(-1, keepdim=True), space)[:, 0], STEPS
        x = _step(x, mass, points, space, False)
    for _ in range(steps):
        x = step(x, mass, points, space, median)
    return x[:, 1:] / (1 + x[:, :1]) if space == "hyperbolic" else x


def frechet_mean(logits: Tensor, particles: Tensor, space: str, weights: Tensor | None = None) -> Tensor:
    return _centre(logits, particles, space, weights, False)


def frechet_median(logits: Tensor, particles: Tensor, space: str, weights: Tensor | None = None) -> Tensor:
    return _centre(logits, particles, space, weights, True)


def medoid(logits: Tensor, particles: Tensor, space: str = "euclidean", weights: Tensor | None = None) -> Tensor:
    points = _atoms(particles, weights)
    potentials = _potentials(_masses(logits.detach(), weights), points.detach(), space)
    return _pick(points, potentials.argmin(-1, keepdim=True), space)[:, 0]


def mode(logits: Tensor, particles: Tensor, space: str = "euclidean", weights: Tensor | None = None) -> Tensor:
    if weights is not None:
        heaviest, which = weights.max(1)
        logits, particles = logits + heaviest.log(), particles[torch.arange(len(which)), which]
    return _pick(particles, logits.argmax(-1, keepdim=True), space)[:, 0]


def topk(
    logits: Tensor, particles: Tensor, k: int, space: str = "euclidean", weights: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    mass, indices = _masses(logits.detach(), weights).topk(k)
    return _pick(_atoms(particles, weights), indices, space), mass


def sample(
    logits: Tensor, particles: Tensor, count: int, space: str = "euclidean", weights: Tensor | None = None
) -> Tensor:
    indices = torch.multinomial(_masses(logits.detach(), weights), count, replacement=True)
    return _pick(_atoms(particles, weights), indices, space)


def distance(a: Tensor, b: Tensor, space: str) -> Tensor:
    """Of `a [rows, 1, *point]` from `b [N, *point]` or `b [rows, N, *point]`."""
    return distances(a[:, 0], b, space)


def nearest(points: Tensor, particles: Tensor, k: int, space: str) -> tuple[Tensor, Tensor]:
    return tuple(distances(points, particles, space).topk(k, largest=False))


def mmd_squared(x: Tensor, y: Tensor, bandwidth: float) -> Tensor:
    def total(a: Tensor, b: Tensor) -> Tensor:
        return (plain.squares(a, b) * (-0.5 / bandwidth**2)).exp().sum(1).sum()

    within = sum((total(z, z) - len(z)) / (len(z) * (len(z) - 1)) for z in (x, y))
    return within - 2 * total(x, y) / (len(x) * len(y))


def ksd(x: Tensor, score: Tensor) -> Tensor:
    own = (x * score).sum(1)
    # The sum is symmetric, so one of the two cross products can stand for both.
    cross = own[:, None] + own - 2 * plain.inner(score, x)
    return plain.stein(plain.squares(x, x), plain.inner(score, score), cross, *x.shape)


def wasserstein_distance(x: Tensor, y: Tensor, space: str) -> Tensor:
    """By POT's network simplex."""
    import ot  # only here, since the GPU benchmark must run without it

    costs = distances(x, y, space)
    return ot.emd2(*(costs.new_full([size], 1 / size) for size in costs.shape), costs, numItermax=10**9)


def logits(query: Tensor, keys: Tensor, bias: Tensor, score: str) -> Tensor:
    """Those that a fused operator does not store."""
    return torch.addmm(bias, query, keys.T) if score == "dot" else bias - torch.cdist(query, keys)
