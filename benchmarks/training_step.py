"""Times a step of the default trainer beside the same model, loss and optimiser in eager PyTorch."""

import time

import numpy as np
import torch
from timing import milliseconds
from torch import Tensor, nn

import pattn

ROWS, FEATURES, MEMBERS, BATCH, PARTICLES = 8000, 12, 4, 256, 256


class Network(nn.Module):
    """One residual network for each of `members`, as batched products."""

    def __init__(self, members: int, inputs: int, width: int, depth: int, dropout: float) -> None:
        super().__init__()
        sizes = list(zip([inputs] + [width] * depth, [width] * depth + [32], strict=True))
        self.weights = nn.ParameterList(torch.randn(members, m, n) / (3 * m) ** 0.5 for m, n in sizes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, n) for _, n in sizes)
        self.linear = nn.Parameter(0.1 * torch.randn(members, inputs, 32))
        # As in the trainer, masks cost nothing to draw.
        self.mask = nn.functional.dropout(torch.ones(members, BATCH, width), dropout) if dropout else None

    def forward(self, x: Tensor) -> Tensor:
        state = x
        for layer in range(len(self.weights) - 1):
            change = nn.functional.silu(torch.baddbmm(self.biases[layer], state, self.weights[layer]))
            change = change if self.mask is None else change * self.mask
            state = state + change if layer else change
        return torch.baddbmm(self.biases[-1], state, self.weights[-1]).baddbmm(x, self.linear)


class Turned:
    """The axes of each member's weight matrix, in which the trainer's Adam works."""

    def __init__(self, weight: Tensor) -> None:
        self.weight, self.steps = weight, 0
        self.axes = [torch.eye(size).repeat(len(weight), 1, 1) for size in weight.shape[1:]]
        self.covariances = [1e-12 * axes for axes in self.axes]

    def enter(self) -> None:
        gradient = self.weight.grad
        if self.steps % 4 == 0:
            for covariance, side in zip(self.covariances, (gradient, gradient.mT), strict=True):
                covariance.baddbmm_(side, side.mT, beta=0.92)
        if self.steps % 128 == 0:
            self.axes = [torch.linalg.eigh(covariance)[1] for covariance in self.covariances]
        self.steps += 1
        torch.bmm(self.axes[0].mT @ gradient, self.axes[1], out=gradient)

    def leave(self, change: Tensor) -> Tensor:
        return self.axes[0] @ change @ self.axes[1].mT


def eager_step(X: Tensor, y: Tensor, members: int):
    queries, keys = Network(members, FEATURES, 96, 3, 0.1), Network(members, y.shape[1], 64, 2, 0.0)
    turned = [Turned(weight) for network in (queries, keys) for weight in (*network.weights, network.linear)]
    weights = [*(matrix.weight for matrix in turned), *queries.biases, *keys.biases]
    # The fused optimiser steps from zero, which gives the change to turn back.
    changes, averages = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    optimiser = torch.optim.Adam(changes, 1e-3, fused=True)

    def step() -> None:
        rows = torch.randint(ROWS, (members, BATCH))
        target, particles = y[rows], y[torch.randint(ROWS, (members, PARTICLES))]
        query, key = queries(X[rows]), keys(particles)
        logits = key[..., :1].mT - 3 * query[..., :1].clamp(-8, 6).exp() * torch.cdist(query[..., 1:], key[..., 1:])
        log_masses = logits.log_softmax(2)
        masses, apart = log_masses.exp(), torch.cdist(target, particles)
        # Detaching gives the gradient of the energy score with one product fewer.
        energy = (masses * (apart - masses.detach() @ torch.cdist(particles, particles))).sum(2)
        miss, surprise = (masses @ particles - target).norm(dim=2), -log_masses.gather(2, apart.argmin(2, True))[..., 0]
        queries.zero_grad()
        keys.zero_grad()
        (energy + 0.3 * miss + 0.05 * surprise).mean().backward()
        nn.utils.clip_grad_norm_(weights, 4.0, foreach=True)
        with torch.no_grad():
            for matrix in turned:
                matrix.enter()
            for change, weight in zip(changes, weights, strict=True):
                change.zero_().grad = weight.grad
            optimiser.step()
            back = [matrix.leave(change) for matrix, change in zip(turned, changes, strict=False)]
            torch._foreach_mul_(weights, 0.9999)
            torch._foreach_add_(weights, back + changes[len(turned) :])
            torch._foreach_lerp_(averages, weights, 0.005)

    return step


def trainer_step(X: Tensor, y: Tensor) -> float:
    """Milliseconds, from the difference between a long fit and a short one.

    The peer does not validate, so this does on 16 rows. Its space has no direct estimate, which would add steps.
    """

    def fit(steps: int) -> np.ndarray:
        start = time.perf_counter()
        model = pattn.Regressor("hyperbolic", steps=steps).fit(X, y, validation=(X[:16], y[:16])).model_
        return np.array([time.perf_counter() - start, model.header["curve"][-1]["step"]])

    fit(1)
    seconds, steps = fit(1100) - fit(100)
    return 1e3 * seconds / steps


if __name__ == "__main__":
    torch.manual_seed(0)
    X = torch.randn(ROWS, FEATURES)
    y = (X @ torch.randn(FEATURES, 3) / 3).sin() / 2
    single = eager_step(X, y, 1)
    rivals = {"members batched": eager_step(X, y, MEMBERS), "in turn": lambda: [single() for _ in range(MEMBERS)]}
    times, ours = milliseconds(rivals, 6.0), trainer_step(X, y)
    others = ", ".join(f"{name} {time:.3g}" for name, time in times.items())
    print(
        f"training step, {MEMBERS} members: {min(times.values()) / ours:.1f}× (goal 2×); {ours:.3g} ms against {others}"
    )
