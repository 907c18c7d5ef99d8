"""Times the CUDA kernels beside eager and compiled PyTorch. Arguments pick the cases whose names contain them."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import peers
import plain
import torch
from operators import Case, in_pytorch, training
from timing import Work, milliseconds, run_chosen
from torch import Tensor
from torch.nn.functional import normalize

import pattn

REPEATS = 10
randn = partial(torch.randn, device="cuda")


def timed(rivals: dict[str, Work]) -> dict[str, float]:
    """Milliseconds for a call, among several that are queued together, as in training."""

    def queue(work: Work) -> None:
        for _ in range(REPEATS):
            work()
        torch.cuda.synchronize()

    times = milliseconds({name: partial(queue, work) for name, work in rivals.items()})
    return {name: time / REPEATS for name, time in times.items()}


def peak(work: Work) -> int:
    """The most bytes that PyTorch holds during a call."""
    torch.cuda.reset_peak_memory_stats()
    work()
    return torch.cuda.max_memory_allocated()


@cache
def limits() -> tuple[float, float]:
    """The bytes that a copy moves in a millisecond, and the operations that a bfloat16 product does."""
    source, square = randn(1 << 27), randn(8192, 8192, dtype=torch.bfloat16)
    times = timed({"copy": partial(torch.empty_like(source).copy_, source), "product": lambda: square @ square})
    return 2 * source.nbytes / times["copy"], 2 * 8192**3 / times["product"]


def compare(title: str, rivals: dict[str, Work], goal: float, limit: float) -> None:
    """Where the peer is within 2.5× of the hardware's `limit`, the goal is 1.25× of that limit."""
    times = timed(rivals)
    ours = times.pop("pattn")
    best = min(times, key=times.__getitem__)
    wanted = f"{goal:g}×" if times[best] > 2.5 * limit else "1.25× of the limit"
    others = ", ".join(f"{name} {time:.3g}" for name, time in times.items())
    memory = [(peak(rivals[name]) - torch.cuda.memory_allocated()) / 1e6 for name in ("pattn", best)]
    print(
        f"{title}: {times[best] / ours:.1f}×, and {ours / limit:.2f}× of the limit (goal {wanted}); "
        f"{ours:.3g} ms against {others}; {memory[0]:.0f} MB against {memory[1]:.0f}",
        flush=True,
    )


def loss(name: str, extra: tuple[Any, ...], rows: int, count: int, title: str) -> None:
    """The limit is to read the logits in each pass, and write their gradient."""
    logits, rest = randn(rows, count), (randn(count, 3), randn(rows, 3), *extra)

    def make(function: Callable[..., Tensor]) -> Work:
        return training(function, [logits], *rest)

    rivals = {"pattn": make(getattr(pattn, name)), **in_pytorch(getattr(peers, name), make)}
    compare(title, rivals, 2, 3 * logits.nbytes / limits()[0])


def mean(space: str, title: str) -> None:
    """The peer takes the fewest steps that come near our accuracy, and at most 8. The limit is to read the logits."""
    particles, centres = normalize(randn(2, 4096, 4 if space == "rotation" else 3), dim=-1)
    logits = 4 * pattn.distance(centres[:, None], particles, space).cos() + randn(4096, 4096)
    ours = partial(pattn.frechet_mean, logits, particles, space=space)
    start, step = getattr(plain, f"{space}_start"), getattr(plain, f"{space}_step")
    exact = pattn.frechet_mean(logits.double(), particles.double(), space=space)

    def peer(logits: Tensor, particles: Tensor, steps: int) -> Tensor:
        x = start(mass := logits.softmax(-1), particles)
        for _ in range(steps):
            x = step(x, mass, particles)
        return x

    def error(found: Tensor) -> float:
        return pattn.distance(found, exact, space).quantile(0.99).item()

    steps = next((n for n in range(8) if error(peer(logits, particles, n)) <= 4 * error(ours())), 8)
    title += f" (error {error(ours()):.0e} against {error(peer(logits, particles, steps)):.0e} in {steps} steps)"
    rivals = {"pattn": ours, **in_pytorch(peer, lambda function: partial(function, logits, particles, steps))}
    compare(title, rivals, 4, logits.nbytes / limits()[0])


def head(rows: int, count: int) -> list[Tensor]:
    return [(randn(size) / 3).bfloat16() for size in [(rows, 128), (count, 128), count]]


def with_keops(
    name: str, query: Tensor, keys: Tensor, bias: Tensor, particles: Tensor, target: Tensor, *rest: float
) -> Any:
    """KeOps has no bfloat16."""
    from pykeops.torch import Vi, Vj

    logits = (Vi(query.float()) | Vj(keys.float())) + Vj(bias.float()[:, None])
    squared = Vi(target).sqdist(Vj(particles))
    if name == "wasserstein":
        return logits.sumsoftmaxweight(squared.sqrt(), dim=1)[:, 0]
    return (logits.logsumexp(dim=1) - (squared * (-0.5 / rest[0] ** 2)).sumsoftmaxweight(logits, dim=1))[:, 0]


def fused(name: str, extra: tuple[Any, ...], title: str) -> None:
    """The limit is four matrix products, since the backward pass makes the logits again."""
    rows, count = 8192, 65_536
    leaves, rest = head(rows, count), (randn(count, 3), randn(rows, 3), *extra)

    def unfused(query: Tensor, keys: Tensor, bias: Tensor, *rest: Any) -> Any:
        return getattr(peers, name)(torch.addmm(bias, query, keys.T).float(), *rest)

    def make(function: Callable[..., Tensor]) -> Work:
        return training(function, leaves, *rest)

    rivals = {"pattn": make(getattr(pattn, "fused_" + name)), **in_pytorch(unfused, make)}
    try:
        rivals["KeOps"] = make(partial(with_keops, name))
    except ImportError:
        title += " (KeOps is not installed)"
    compare(title + " (goal: a tenth of the memory)", rivals, 2, 4 * 2 * rows * count * 128 / limits()[1])


def training_step(title: str) -> None:
    """A free key of width 128 for each rotation, with Adam's state, all in bfloat16."""
    rotations = pattn.sets.Whole("rotation")
    grid, target = rotations.particles(1 << 20).cuda(), rotations.sample(4096).cuda()
    leaves = [leaf.requires_grad_() for leaf in head(4096, 1 << 20)]
    optimiser = torch.optim.Adam(leaves, fused=True)

    def step() -> None:
        optimiser.zero_grad()
        pattn.fused_cross_entropy(*leaves, grid, target, 0.03, space="rotation").mean().backward()
        optimiser.step()

    print(f"{title}: {timed({'step': step})['step']:.0f} ms, {peak(step) / 1e9:.2f} GB in all (goal 4)")


def cases() -> Iterator[Case]:
    for name, extra in [("wasserstein", ()), ("cross_entropy", (0.5,))]:
        for rows, count in [(4096, 4096), (65_536, 4096), (256, 512)]:
            yield f"{name} and backward, {rows} × {count}", partial(loss, name, extra, rows, count)
        yield f"fused_{name} and backward, 8192 × 128 × 65,536", partial(fused, name, extra)
    for space in ("sphere", "rotation"):
        yield f"frechet_mean, {space}, 4096 × 4096", partial(mean, space)
    yield "a training step, 4096 rows × 2²⁰ rotations", training_step


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU.")
    os.environ.setdefault("PATTN_CUDA_KERNELS", "all")
    bandwidth, rate = limits()
    print(f"{torch.cuda.get_device_name()}: {bandwidth / 1e9:.2f} TB/s, {rate / 1e9:.0f} TFLOP/s in bfloat16")
    run_chosen(cases())


if __name__ == "__main__":
    main()
