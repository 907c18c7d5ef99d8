"""The semi-discrete solvers of POT and ott-jax, their tuning, and one judge for every solver's error.

Each gives the biases m of the scores x·y + m. Tuning searches the batch, the step size, and a start at −α‖y‖²/2.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from ot.semidiscrete import solve_semidiscrete
from torch import Tensor

COUNT = 1024
SAMPLES = 2**20


def points(width: int) -> Tensor:
    return torch.randn(COUNT, width, generator=torch.Generator().manual_seed(1))


def misplaced(y: Tensor, bias: Tensor, samples: int = 2**21) -> float:
    """The total variation of the cells' masses on fresh samples, less their noise."""
    bias = (bias - bias.mean()).float()
    cells = [torch.addmm(bias, torch.randn(256, y.shape[1]), y.T).numpy().argmax(1) for _ in range(samples // 256)]
    seen = np.abs(np.bincount(np.concatenate(cells), minlength=COUNT) / samples - 1 / COUNT).sum() / 2
    return math.sqrt(max(seen**2 - COUNT / samples / (2 * math.pi), 0))


def pot_defaults(y: Tensor) -> Tensor:
    return (torch.from_numpy(solve_semidiscrete(y.double().numpy(), "normal")) - y.square().sum(1)) / 2


def pot(y: Tensor, batch: int, step: float, start: float, samples: int = SAMPLES) -> Callable[[], Tensor]:
    return lambda: solve_semidiscrete(
        y,
        "normal",
        metric=lambda x, y: x @ -y.T,
        max_iter=samples // batch,
        batch_size=batch,
        lr0=step,
        init_potential=-start / 2 * y.square().sum(1),
        decreasing_reg=False,
    )


def ott(y: Tensor, batch: int, step: float, start: float, samples: int = SAMPLES) -> Callable[[], Tensor]:
    """Compiled ahead of the timing."""
    import jax
    import optax
    from ott.geometry.costs import NegDotProduct
    from ott.geometry.semidiscrete_pointcloud import SemidiscretePointCloud
    from ott.problems.linear.semidiscrete_linear_problem import SemidiscreteLinearProblem
    from ott.solvers.linear.semidiscrete import SemidiscreteSolver

    steps, atoms = samples // batch, jax.numpy.asarray(y.numpy())
    problem = SemidiscreteLinearProblem(SemidiscretePointCloud(jax.random.normal, atoms, NegDotProduct(), epsilon=0.0))
    solver = SemidiscreteSolver(
        num_iterations=steps,
        batch_size=batch,
        optimizer=optax.adam(optax.cosine_decay_schedule(step, steps), b1=0.5),
        error_eval_every=steps,
        error_num_repeats=1,
        potential_ema=min(8 / steps, 1),
    )
    solve = jax.jit(lambda key: solver(key, problem, -start / 2 * (atoms**2).sum(1)).g)
    compiled = solve.lower(jax.random.key(0)).compile()
    return lambda: torch.tensor(np.asarray(compiled(jax.random.key(0))))


PEERS = {"POT": pot, "ott-jax": ott}

# (batch, step, start) by the width of the points. The steps are the best of those tried; `tune` searches wider.
TUNED = {
    2: {"POT": (256, 10.0, 1.0), "ott-jax": (256, 0.003, 1.0)},
    32: {"POT": (256, 1500.0, 0.65), "ott-jax": (256, 0.01, 0.65)},
}


def tune() -> None:
    """Walks from the settings above along each axis while the error falls."""
    for width, peers in TUNED.items():
        for name, best in peers.items():

            def error(settings: tuple[int, float, float], width: int = width, name: str = name) -> float:
                found = misplaced(points(width), PEERS[name](points(width), *settings)(), 2**20)
                print(f"{width}-d, {name}, {settings}: {found:.2%}", flush=True)
                return found

            least = error(best)
            for factors in [(1, 3, 1), (1, 1 / 3, 1), (4, 1, 1), (1 / 4, 1, 1), (1, 1, 0.9), (1, 1, 1.1)]:
                while True:
                    batch, step, start = (round(value * by, 6) for value, by in zip(best, factors, strict=True))
                    if (found := error((int(batch), step, start))) > 0.95 * least:
                        break
                    best, least = (int(batch), step, start), found
            print(f"{width}-d, {name}: best {best}", flush=True)
