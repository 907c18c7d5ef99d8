"""What the PyTorch peers are made of: distances, and the start and the step of each iteration for a centre."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize


def squared(target: Tensor, particles: Tensor) -> Tensor:
    """One coordinate at a time, which compiles to faster code than a sum over a short last dimension."""
    if particles.shape[-1] > 4:
        return (target[:, None] - particles).square().sum(-1)
    terms = [
        (y[:, None] - x).square() for y, x in zip(target.unbind(-1), particles.mT.contiguous().unbind(-2), strict=True)
    ]
    return sum(terms[1:], terms[0])


def straight(x: Tensor, particles: Tensor) -> Tensor:
    if torch.compiler.is_compiling() and (particles.shape[-1] <= 5 or particles.dim() == 3):
        return squared(x, particles).clamp_min(1e-20).sqrt()
    return torch.cdist(x, particles) if particles.dim() == 2 else (x[:, None] - particles).norm(dim=-1)


def products(x: Tensor, particles: Tensor) -> Tensor:
    return x @ particles.T if particles.dim() == 2 else (x[:, None] @ particles.mT)[:, 0]


def inner(a: Tensor, b: Tensor) -> Tensor:
    """Inner products of all pairs: fused by the compiler if the points are short, and otherwise a matrix product."""
    return sum(a[:, None, c] * b[:, c] for c in range(a.shape[1])) if a.shape[1] <= 8 else a @ b.T


def squares(a: Tensor, b: Tensor) -> Tensor:
    return a.square().sum(1, keepdim=True) + b.square().sum(1) - 2 * inner(a, b)


def stein(squared: Tensor, scores: Tensor, cross: Tensor, count: int, width: int) -> Tensor:
    """The kernel Stein discrepancy, from the terms for each pair."""
    g = (squared + 1).rsqrt()
    return (g * (scores + g * g * (cross + width - 3 * g * g * squared))).sum(1).sum().sqrt() / count


def combine(factors: Tensor, particles: Tensor) -> Tensor:
    return factors @ particles if particles.dim() == 2 else (factors[:, None] @ particles)[:, 0]


def sphere_start(mass: Tensor, particles: Tensor) -> Tensor:
    return normalize(combine(mass, particles), dim=-1)


def rotation_start(mass: Tensor, particles: Tensor) -> Tensor:
    heaviest = particles.expand(len(mass), -1, -1).take_along_dim(mass.argmax(-1)[:, None, None], 1)[:, 0]
    return sphere_start(mass * products(heaviest, particles).sign(), particles)


def sphere_step(x: Tensor, mass: Tensor, particles: Tensor, rotation: bool = False) -> Tensor:
    """Karcher's iteration."""
    cos = products(x, particles).clamp(-1 + 1e-7, 1 - 1e-7)
    pulls = mass * (cos.sign() * cos.abs().acos() if rotation else cos.acos()) * (1 - cos * cos).rsqrt()
    step = combine(pulls, particles)
    step = step - (step * x).sum(-1, keepdim=True) * x
    length = step.norm(dim=-1, keepdim=True)
    return normalize(length.cos() * x + (length / math.pi).sinc() * step, dim=-1)


def rotation_step(x: Tensor, mass: Tensor, particles: Tensor) -> Tensor:
    return sphere_step(x, mass, particles, rotation=True)


def matrix_function(function: str, matrices: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return (vectors * getattr(values, function)()[..., None, :]) @ vectors.mT


def spd_start(mass: Tensor, particles: Tensor) -> Tensor:
    return (mass[..., None, None] * particles).sum(1)


def spd_step(x: Tensor, mass: Tensor, particles: Tensor) -> Tensor:
    root, inverse = matrix_function("sqrt", x), matrix_function("rsqrt", x)[:, None]
    return root @ matrix_function("exp", spd_start(mass, matrix_function("log", inverse @ particles @ inverse))) @ root


def euclidean_start(mass: Tensor, particles: Tensor) -> Tensor:
    return mass @ particles


def euclidean_step(x: Tensor, mass: Tensor, particles: Tensor) -> Tensor:
    """Weiszfeld's iteration for the median."""
    pulls = mass / straight(x, particles).clamp_min(1e-9)
    return pulls @ particles / pulls.sum(-1, keepdim=True)
