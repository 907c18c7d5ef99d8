"""Times transport maps and discrepancies beside their peers. Arguments pick the cases whose names contain them.

The argument `tune` searches for better settings of the peers instead.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import ot
import peers
import semidiscrete
import torch
from plain import squares, stein
from timing import compare, megabytes, run_chosen
from torch import Tensor

import pattn


def timed(work: Callable[[], Tensor]) -> tuple[Tensor, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def fit(points: Tensor, tolerance: float) -> tuple[float, float]:
    """The median time of three fits, and their worst error as the peers' is measured."""
    runs = [timed(lambda: pattn.Transport(points).fit(tolerance, progress=False).bias_) for _ in range(3)]
    return sorted(seconds for _, seconds in runs)[1], max(semidiscrete.misplaced(points, bias) for bias, _ in runs)


def against_tuned_peers(width: int, title: str) -> None:
    points, results = semidiscrete.points(width), []
    for name, settings in semidiscrete.TUNED[width].items():
        bias, seconds = timed(semidiscrete.PEERS[name](points, *settings))
        results.append((semidiscrete.misplaced(points, bias), seconds, name))
    others = ", ".join(f"{name} {error:.1%} in {seconds:.2f} s" for error, seconds, name in results)
    # Error falls about as the root of time, so this picks the peer that would be first to any one error.
    error, seconds, _ = min(results, key=lambda result: result[0] ** 2 * result[1])
    ours, reached = fit(points, error)
    print(f"{title}: {seconds / ours:.1f}× (goal 10×); {reached:.1%} in {ours:.2f} s against {others}", flush=True)


def against_defaults(width: int, title: str) -> None:
    points = semidiscrete.points(width)
    bias, seconds = timed(lambda: semidiscrete.pot_defaults(points))
    ours, reached = fit(points, 0.01)
    theirs = f"POT's defaults {semidiscrete.misplaced(points, bias):.1%} in {seconds:.1f} s"
    print(f"{title}: {reached:.2%} in {ours:.2f} s (goal 1% in less time) against {theirs}", flush=True)


def large_map(count: int, width: int, title: str) -> None:
    transport, start = pattn.Transport(torch.randn(count, width)), time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        memory = megabytes(transport.fit)
    print(f"{title}: {transport.error_:.1%} in {time.perf_counter() - start:.0f} s; {memory:.0f} MB", flush=True)


def exact(count: int, p: int, title: str) -> None:
    x, y = torch.randn(2, count, 3, dtype=torch.float64)
    costs = partial(ot.dist, x.numpy(), y.numpy(), "euclidean" if p == 1 else "sqeuclidean")
    rivals = {
        "pattn": lambda: pattn.wasserstein_distance(x, y, p=p).item(),
        "POT": lambda: ot.emd2([], [], costs(), numItermax=10**9) ** (1 / p),
    }
    torch.testing.assert_close(*(work() for work in rivals.values()))
    compare(title, rivals, 2)


def large_exact(title: str) -> None:
    x, y, start = torch.randn(50_000, 3), torch.randn(50_000, 3), time.perf_counter()
    memory = megabytes(lambda: pattn.wasserstein_distance(x, y))
    print(f"{title}: {memory:.0f} MB (goal under 2,000) in {time.perf_counter() - start:.1f} s", flush=True)


def large_mmd(title: str) -> None:
    x, y, start = torch.randn(7000, 79), torch.randn(93_000, 79), time.perf_counter()
    memory = megabytes(lambda: pattn.mmd(x, y))
    print(f"{title}: {memory:.0f} MB in {time.perf_counter() - start:.1f} s", flush=True)


def with_gradient(function: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    return torch.autograd.grad(function(x, y), x)[0]


def race(title: str, rivals: dict[str, Callable[..., Tensor]], x: Tensor, y: Tensor) -> None:
    backward = "gradient" in title
    x.requires_grad_(backward)
    work = {name: partial(with_gradient, f, x, y) if backward else partial(f, x, y) for name, f in rivals.items()}
    for name in rivals.keys() - {"compiled"}:
        rivals[name](x[:64], y[:64])  # KeOps compiles on its first call
    work["compiled"]()
    once = {name: timed(run) for name, run in work.items()}
    for result, _ in once.values():
        torch.testing.assert_close(result, once["pattn"][0], rtol=0.02, atol=1e-6)
    # A peer that is far behind takes seconds a call, so it is timed only once.
    fastest = min(seconds for name, (_, seconds) in once.items() if name != "pattn")
    behind = {name: seconds for name, (_, seconds) in once.items() if name != "pattn" and seconds > 2 * fastest}
    title += "".join(f" ({name} {1e3 * seconds:.0f} ms)" for name, seconds in behind.items())
    goal = None if backward else 3 if x.shape[1] == 3 else 2
    compare(title, {name: run for name, run in work.items() if name not in behind}, goal)


def mmd(width: int, title: str) -> None:
    from geomloss import SamplesLoss
    from pykeops.torch import LazyTensor

    def from_means(mean: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
        return lambda x, y: mean(x, x) + mean(y, y) - 2 * mean(x, y)

    def keops(a: Tensor, b: Tensor) -> Tensor:
        kernel = (LazyTensor(a[:, None]).sqdist(LazyTensor(b[None])) * (-0.5 / width)).exp()
        return kernel.sum(1).mean() / len(b)

    torch.compiler.reset()
    geomloss = SamplesLoss("gaussian", blur=width**0.5, backend="online" if width == 3 else "tensorized")
    rivals = {
        "pattn": lambda x, y: pattn.mmd_squared(x, y, bandwidth=width**0.5, unbiased=False),
        "compiled": from_means(
            torch.compile(lambda a, b: (squares(a, b) * (-0.5 / width)).exp().sum(1).mean() / len(b))
        ),
        "KeOps": from_means(keops),
        "GeomLoss": lambda x, y: 2 * geomloss(x, y),
    }
    race(title, rivals, torch.randn(10_000, width), torch.randn(10_000, width) + 0.3)


def ksd(width: int, title: str) -> None:
    from pykeops.torch import LazyTensor

    def keops(x: Tensor, s: Tensor) -> Tensor:
        r, a, b = LazyTensor(x[:, None]) - LazyTensor(x[None]), LazyTensor(s[:, None]), LazyTensor(s[None])
        return stein(r.sqnorm2(), a | b, (a - b) | r, *x.shape)

    torch.compiler.reset()
    x = torch.randn(10_000, width) + 0.3
    race(title, {"pattn": pattn.ksd, "compiled": torch.compile(peers.ksd), "KeOps": keops}, x, -x)


def cases() -> Iterator[tuple[str, Callable[[str], object]]]:
    for width in (2, 32):
        yield f"Transport to 1%, 1,024 points in {width}-d", partial(against_defaults, width)
        yield f"Transport to a tuned peer's error, 1,024 points in {width}-d", partial(against_tuned_peers, width)
    for count, width in [(10_000, 2), (100_000, 32)]:
        yield f"Transport of {count:,} points in {width}-d", partial(large_map, count, width)
    for count in (2000, 5000):
        for p in (1, 2):
            yield f"wasserstein_distance, {count:,} a side in 3-d, p = {p}", partial(exact, count, p)
    yield "wasserstein_distance, 50,000 a side in 3-d", large_exact
    for work in (mmd, ksd):
        for width in (3, 64):
            yield f"{work.__name__}, 10,000 points in {width}-d", partial(work, width)
        yield f"{work.__name__} and gradient, 10,000 points in 3-d", partial(work, 3)
    yield "mmd, 7,000 against 93,000 points in 79-d", large_mmd


if __name__ == "__main__":
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}")
    if sys.argv[1:] == ["tune"]:
        semidiscrete.tune()
    run_chosen(cases())
