"""Times each operator beside its fastest peers. Arguments pick the cases whose names contain them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import peers
import plain
import torch
from timing import Work, compare, milliseconds, run_chosen
from torch import Tensor
from torch.nn.functional import normalize

import pattn

Case = tuple[str, Callable[[str], object]]


def training(function: Callable[..., Tensor], leaves: list[Tensor], *rest: Any) -> Work:
    """Forward and backward."""
    leaves = [leaf.requires_grad_() for leaf in leaves]
    upstream = torch.randn_like(function(*leaves, *rest))
    return lambda: torch.autograd.grad(function(*leaves, *rest), leaves, upstream)


def in_pytorch(function: Callable[..., Any], make: Callable[[Callable[..., Any]], Work]) -> dict[str, Work]:
    torch.compiler.reset()
    return {"eager": make(function), "compiled": make(torch.compile(function, dynamic=False))}


def on_measure(name: str, rows: int, count: int, goal: float | None, extra: tuple[Any, ...], title: str) -> None:
    logits, particles = torch.randn(rows, count), torch.randn(count, 3)
    rest = (
        [particles, torch.randn(rows, 3)]
        if "_score" in name or name in ("wasserstein", "cross_entropy")
        else [particles]
    )
    rest = [] if name == "p_attention" else [*rest, *extra]

    def make(function: Callable[..., Any]) -> Work:
        return training(function, [logits], *rest) if "backward" in title else lambda: function(logits, *rest)

    compare(title, {"pattn": make(getattr(pattn, name)), **in_pytorch(getattr(peers, name), make)}, goal)


def iterated(title: str, logits: Tensor, particles: Tensor, space: str, goal: float | None) -> None:
    """A mean, or for `euclidean` a median. The peer takes as few steps as come near our accuracy, at most 8."""
    centre, power = (pattn.frechet_median, 1) if space == "euclidean" else (pattn.frechet_mean, 2)
    start, step = getattr(plain, f"{space}_start"), getattr(plain, f"{space}_step")

    def peer(step: Callable[..., Tensor], steps: int) -> Tensor:
        mass = logits.softmax(-1)
        x = start(mass, particles)
        for _ in range(steps):
            x = step(x, mass, particles)
        return x

    ours, exact = centre(logits, particles, space=space), centre(logits.double(), particles.double(), space=space)
    error, mass = pattn.distance(ours, exact, space).quantile(0.99), logits.softmax(-1)
    theirs, steps = start(mass, particles), 0
    while steps < 8 and pattn.distance(theirs, exact, space).quantile(0.99) > 4 * error:
        theirs, steps = step(theirs, mass, particles), steps + 1
    costs = [pattn.wasserstein(logits, particles, x.double(), space=space, p=power) for x in (ours, theirs)]
    title += f" (error {error:.0e} against {pattn.distance(theirs, exact, space).quantile(0.99):.0e} in {steps} steps"
    title += f", whose cost is {(costs[1] / costs[0] - 1).mean():.0e} more)"
    rivals = in_pytorch(step, lambda step: partial(peer, step, steps))
    if space == "spd":
        del rivals["compiled"]  # its time is all in `eigh`, which does not compile
    compare(title, {"pattn": lambda: centre(logits, particles, space=space), **rivals}, goal)


def sphere_mean(concentration: float, title: str) -> None:
    particles, directions = normalize(torch.randn(2, 4096, 3), dim=-1)
    iterated(title, concentration * directions @ particles.T + torch.randn(4096, 4096), particles, "sphere", 5)


def median(title: str) -> None:
    iterated(title, torch.randn(1024, 1024), torch.randn(1024, 3), "euclidean", None)


def matrices(*shape: int, side: int) -> Tensor:
    noise = torch.randn(*shape, side, side) / side**0.5
    return torch.linalg.matrix_exp((noise + noise.mT) / 2)


def separate_means(space: str, title: str) -> None:
    """geomstats and pyRiemann take one mean a call; `loop` times 5 and the result is scaled to 1,000."""
    np.trapz = np.trapezoid  # geomstats imports this old name
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.geometry.special_orthogonal import SpecialOrthogonal
    from geomstats.learning.frechet_mean import FrechetMean
    from pyriemann.geometry.mean import mean_riemann

    logits, width = torch.randn(1000, 256), 3 if space == "sphere" else 4
    particles = normalize(normalize(torch.randn(1000, 1, width), dim=-1) + 0.3 * torch.randn(1000, 256, width), dim=-1)
    if space == "spd":
        particles = matrices(1000, 256, side=3)
    given, masses = particles[:5].double(), logits[:5].double().softmax(-1).numpy()
    if space == "rotation":
        given = pattn.attention(torch.zeros(5, 256, 1), given[:, :, None], space=space)
    estimator = FrechetMean(Hypersphere(2) if space == "sphere" else SpecialOrthogonal(3))

    def loop() -> None:
        for points, mass in zip(given.numpy(), masses, strict=True):
            mean_riemann(points, sample_weight=mass) if space == "spd" else estimator.fit(points, weights=mass)

    library = 200 * milliseconds({"loop": loop}, 0)["loop"]
    title += f" ({'pyRiemann' if space == 'spd' else 'geomstats'} {library:.0f} ms)"
    iterated(title, logits, particles, space, 5)


def large_matrices(title: str) -> None:
    from pyriemann.geometry.mean import mean_riemann

    particles = matrices(200, side=32).double()
    particles = (particles + particles.mT) / 2  # pyRiemann reads one triangle, and pattn both
    ours, theirs = (
        partial(pattn.frechet_mean, torch.zeros(200), particles, space="spd"),
        partial(mean_riemann, particles.numpy()),
    )
    exact = torch.from_numpy(mean_riemann(particles.numpy(), tol=1e-13, maxiter=100))
    errors = [pattn.distance(torch.as_tensor(work()), exact, "spd") for work in (ours, theirs)]
    compare(f"{title} (error {errors[0]:.0e} against {errors[1]:.0e})", {"pattn": ours, "pyRiemann": theirs}, 2)


def nearest(width: int, goal: float, title: str) -> None:
    import faiss
    from pykeops.torch import LazyTensor
    from scipy.spatial import cKDTree

    x, y = torch.randn(2, 10_000, width)
    rivals = {
        "pattn": lambda: pattn.nearest(x, y),
        "faiss": lambda: faiss.knn(x.numpy(), y.numpy(), 1),
        "KeOps": lambda: ((LazyTensor(x[:, None]) - LazyTensor(y[None])) ** 2).sum(-1).argmin(1),
        "SciPy": lambda: cKDTree(y.numpy(), balanced_tree=False).query(x.numpy(), workers=torch.get_num_threads()),
    }
    if width > 16:
        del rivals["SciPy"]  # a k-d tree takes seconds here
    compare(title, rivals, goal)


def distance(title: str) -> None:
    a, b = normalize(torch.randn(2, 1_000_000, 3), dim=-1)

    def arc(a: Tensor, b: Tensor) -> Tensor:
        return 2 * (a - b).norm(dim=-1).atan2((a + b).norm(dim=-1))

    compare(title, {"pattn": lambda: pattn.distance(a, b, "sphere"), **in_pytorch(arc, lambda f: lambda: f(a, b))})


def fused(name: str, extra: tuple[Any, ...], title: str) -> None:
    query, keys, bias = torch.randn(1024, 128) / 8, torch.randn(16_384, 128), torch.randn(16_384)
    rest, logits = (torch.randn(16_384, 3), torch.randn(1024, 3), *extra), torch.empty(1024, 16_384)

    def unfused(query: Tensor, keys: Tensor, bias: Tensor, *rest: Any) -> Any:
        return getattr(peers, name)(torch.addmm(bias, query, keys.T), *rest)

    @torch.no_grad()
    def limit() -> object:
        return [torch.mm(query, keys.T, out=logits) for _ in range(2)], logits @ keys, logits.T @ query

    make = partial(lambda function: training(function, [query, keys, bias], *rest))
    ours = make(getattr(pattn, "fused_" + name))
    times = milliseconds({"pattn": ours, "limit": limit}, 2)
    title += f" ({times['pattn'] / times['limit']:.2f}× its four matrix products, goal 1.25×)"
    compare(title, {"pattn": ours, **in_pytorch(unfused, make)})


def cases() -> Iterator[Case]:
    for name, rows, count, goal, extra in [
        ("wasserstein", 4096, 4096, 4, ()),
        ("wasserstein", 256, 512, 2, ()),
        ("energy_score", 1024, 1024, 2, ()),
        ("cross_entropy", 1024, 4096, None, (0.5,)),
        ("brier_score", 1024, 4096, None, ()),
        ("attention", 1024, 4096, None, ()),
        ("p_attention", 1024, 4096, None, ()),
    ]:
        yield f"{name} and backward, {rows} × {count}", partial(on_measure, name, rows, count, goal, extra)
    for name, size, goal, extra in [
        ("sample", 4096, 3, (16,)),
        ("medoid", 1024, None, ()),
        ("mode", 4096, None, ()),
        ("topk", 4096, None, (8,)),
    ]:
        yield f"{name}, {size} × {size}", partial(on_measure, name, size, size, goal, extra)
    yield "frechet_mean on the sphere, 4096 × 4096, one peak", partial(sphere_mean, 4)
    yield "frechet_mean on the sphere, 4096 × 4096, no peak", partial(sphere_mean, 0)
    yield "frechet_median, 1024 × 1024", median
    for space in ("sphere", "rotation", "spd"):
        yield f"1,000 means of 256 points, {space}", partial(separate_means, space)
    yield "one mean of 200 spd matrices of size 32", large_matrices
    yield "nearest, 10,000 × 10,000 in 3-d", partial(nearest, 3, 2)
    yield "nearest, 10,000 × 10,000 in 64-d", partial(nearest, 64, 1)
    yield "distance, a million pairs on the sphere", distance
    for name, extra in [("wasserstein", ()), ("cross_entropy", (0.5,))]:
        yield f"fused_{name} and backward, 1024 × 128 × 16,384", partial(fused, name, extra)


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    run_chosen(cases())
