"""Times the operators beside their fastest peers and the hardware's limit, worst first.

Each case changes one thing about 200 rows of 1,000 particles in 3-d. Words pick the cases whose names hold them all.
"""

import argparse
import inspect
import json
import math
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import peers
import torch
from timing import ROOT, Work, from_rust, milliseconds
from torch import Tensor

import pattn

sys.path.insert(0, str(ROOT / "tests"))
from samples import points  # noqa: E402


@dataclass(frozen=True)
class Input:
    rows: int = 200
    count: int = 1000
    space: str = "euclidean:3"
    dtype: torch.dtype = torch.float32
    neighbours: int = 0
    own: bool = False
    moving: bool = False
    strided: bool = False
    sharpness: float = 1.0
    score: str | None = None
    through: str = "Python"


SPACES = ["simplex:5", "sphere:3", "sphere:17", "angles:2", "rotation", "spd_log:3", "hyperbolic:5"]
INPUTS = {
    "base": Input(),
    "one row": Input(rows=1),
    "7 particles": Input(rows=20_000, count=7),
    "300,007 particles": Input(rows=6, count=300_007),
    "one row of 300,007": Input(rows=1, count=300_007),
    **{f"{width}-d": Input(space=f"euclidean:{width}") for width in (2, 5, 17, 128)},
    "Q = 5": Input(count=200, neighbours=5),
    "own particles": Input(rows=1000, count=100, own=True),
    "particle gradients": Input(moving=True),
    "strided": Input(strided=True),
    "sharp": Input(sharpness=30),
    "flat": Input(sharpness=0),
    **{str(dtype)[6:]: Input(dtype=dtype) for dtype in (torch.float64, torch.bfloat16, torch.float16)},
    **{space: Input(space=space) for space in [*SPACES, "rotation*euclidean:3"]},
    "spd:3": Input(rows=50, count=200, space="spd:3"),
    **{f"fused, {score}": Input(rows=500, count=3001, score=score) for score in ("dot", "distance")},
    **{f"from {name}": Input(through=name) for name in ("TorchScript", "Rust")},
}
CONSTANTS = {"bandwidth": 0.3, "k": 5, "count": 9}
PICKS = ["medoid", "mode", "topk", "sample"]
CENTRES = ["frechet_mean", "frechet_median"]
OPERATORS = ["p_attention", "attention", "wasserstein", "energy_score", "cross_entropy", "brier_score"]
DISCREPANCIES = ["mmd_squared", "ksd", "wasserstein_distance"]
OPERATORS += [*CENTRES, *PICKS, "distance", "nearest", *DISCREPANCIES]


def samples(name: str, it: Input) -> dict[str, Any] | None:
    """Two samples, of the sizes of the particles and of the rows, but no longer than the first."""
    is_plain = it.space.startswith("euclidean")
    is_other = it.neighbours or it.own or it.score or it.sharpness != 1 or it.dtype.itemsize == 2 or it.rows < 7
    if is_other or not (is_plain or name == "wasserstein_distance"):
        return None
    x, y = (points(it.space, size).to(it.dtype) for size in (it.count, min(it.rows, it.count)))
    x = (x.T.contiguous().T if it.strided else x).requires_grad_()
    if name == "ksd":
        return {"x": x, "score": (1 - x).detach().requires_grad_(it.moving)}
    given = {"x": x, "y": y.requires_grad_(it.moving)}
    return given | ({"bandwidth": 0.3 * x.shape[1] ** 0.5} if name == "mmd_squared" else {"space": it.space})


def arguments(name: str, it: Input) -> dict[str, Any] | None:
    """With gradients asked for, or `None` if the operator has no such case."""
    if name in DISCREPANCIES:
        return samples(name, it)
    takes, is_long = inspect.signature(getattr(peers, name)).parameters, it.count > 100_000
    changes = [(it.neighbours, "weights"), (it.sharpness != 1 or it.score, "logits")]
    changes += [(it.space != Input.space or it.own or it.moving or it.score, "space")]
    if any(changed and key not in takes for changed, key in changes) or (is_long and name == "medoid"):
        return None
    if it.dtype.itemsize == 2 and "logits" not in takes:
        return None
    real = torch.promote_types(it.dtype, torch.float32)
    atoms = [it.rows] * it.own + [it.count] + [it.neighbours] * bool(it.neighbours)
    particles, target = (points(it.space, *shape).to(real) for shape in (atoms, [it.rows]))
    logits = (it.sharpness * torch.randn(it.rows, it.count)).to(it.dtype)
    if it.strided:
        logits, particles = logits.T.contiguous().T, particles.T.contiguous().T
    given = {"logits": logits, "particles": particles, "target": target, "space": it.space, **CONSTANTS}
    given |= {"a": target[:, None], "b": particles, "points": target}
    given |= {"weights": torch.randn(atoms).softmax(-1)} if it.neighbours else {}
    given |= {"pairs": 4} if is_long else {}
    given = {key: value for key, value in given.items() if key in takes}
    if it.score:
        del given["logits"]
        given |= {"query": torch.randn(it.rows, 40) / 6, "keys": torch.randn(it.count, 40), "score": it.score}
        given |= {"bias": torch.randn(it.count)}
    learned = ["logits", "query", "keys", "bias", "a", "points"] * (name not in PICKS) + ["particles", "b"] * it.moving
    return {key: value.detach().requires_grad_() if key in learned else value for key, value in given.items()}


def passes(function: Callable[..., Any], given: dict[str, Any]) -> Work:
    """Forward, and backward if anything needs a gradient."""

    def forward() -> Tensor:
        result = function(**given)
        return result if isinstance(result, Tensor) else result[0]

    leaves = [value for value in given.values() if isinstance(value, Tensor) and value.requires_grad]
    upstream = torch.randn_like(forward())
    return (lambda: torch.autograd.grad(forward(), leaves, upstream, allow_unused=True)) if leaves else forward


def in_pytorch(name: str, given: dict[str, Any], compiled: bool) -> Work:
    plain, step = getattr(peers, name), peers.step

    def unfused(query: Tensor, keys: Tensor, bias: Tensor, score: str, **rest: Any) -> Any:
        return plain(peers.logits(query, keys, bias, score), **rest)

    function = unfused if "query" in given else plain
    given = given | ({"space": given["space"].partition(":")[0]} if "space" in given else {})
    iterates = name == "frechet_median" or (name in CENTRES and given["space"] not in ("euclidean", "simplex"))
    if not compiled:
        return passes(function, given)
    torch.compiler.reset()
    if not iterates:
        return passes(torch.compile(function, dynamic=False), given)
    fast = torch.compile(step, dynamic=False)

    def with_fast_steps(**given: Any) -> Any:
        peers.step = fast
        result, peers.step = function(**given), step
        return result

    return passes(with_fast_steps, given)


def limit(name: str, it: Input, given: dict[str, Any]) -> Work:
    """The matrix products that the case needs, or else one copy of its tensors."""
    tensors = [value.detach() for value in given.values() if isinstance(value, Tensor)]
    if name in DISCREPANCIES:
        return lambda: tensors[0].flatten(1) @ tensors[name == "wasserstein_distance"].flatten(1).T
    count, width = it.count * max(it.neighbours, 1), given.get("particles", given.get("b", torch.empty(1))).shape[-1]
    inner = 40 * (4 if given.get("keys", tensors[0]).requires_grad else 1) * bool(it.score) + width * (width > 16)
    inner += count * (name in ("energy_score", "medoid") and "pairs" not in given and not it.own and it.rows > 1)
    if inner > 16:
        a, b = (
            torch.randn(shape, dtype=torch.promote_types(it.dtype, torch.float32))
            for shape in ((it.rows, inner), (inner, count))
        )
        return lambda: a @ b
    copies = [torch.empty_like(tensor) for tensor in tensors]
    return lambda: torch._foreach_copy_(copies, tensors)


def measure(name: str, it: Input, options: argparse.Namespace) -> dict[str, float] | None:
    torch.manual_seed(0)
    if (given := arguments(name, it)) is None:
        return None
    ours = getattr(pattn, "fused_" * bool(it.score) + name)
    rivals = {"pattn": passes(torch.jit.script(ours) if it.through == "TorchScript" else ours, given)}
    rivals |= {"limit": limit(name, it, given), "eager": in_pytorch(name, given, False)}
    # The time for `spd` is all in `eigh`, and for POT in its solver, which do not compile.
    if not options.eager and it.space != "spd:3" and name != "wasserstein_distance":
        rivals["compiled"] = in_pytorch(name, given, True)
    times = milliseconds(rivals, options.seconds)
    return times | ({"pattn": from_rust(name)} if it.through == "Rust" else {})


def cases(words: list[str]) -> Iterator[tuple[str, str, Input]]:
    for label, it in INPUTS.items():
        for name in OPERATORS if it.through != "TorchScript" or hasattr(torch.jit, "script") else []:
            if all(any(option in f"{name}, {label}" for option in word.split("|")) for word in words):
                yield f"{name}, {label}", name, it


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="`a|b` stands for either")
    parser.add_argument("--eager", action="store_true", help="leave out the compiled peers, which take long to build")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each case")
    options, lines = parser.parse_args(), []
    for title, name, it in cases(options.words):
        if (times := measure(name, it, options)) is not None:
            print(title, json.dumps(times), file=sys.stderr, flush=True)
            peer = min(times.keys() & {"eager", "compiled"}, key=times.__getitem__)
            figures = f"{times['pattn']:9.3g} {times[peer]:9.3g} {peer:9} {times['limit']:9.3g}"
            lines.append((times[peer] / times["pattn"], f"{title:38} {figures}"))
    print(f"ratio  {'case':38} pattn, ms  peer, ms           limit, ms")
    for ratio, line in sorted(lines):
        print(f"{ratio:5.{max(0, 2 - int(math.log10(max(ratio, 1))))}f}  {line}")
    mean, losses = statistics.geometric_mean(ratio for ratio, _ in lines), sum(ratio < 1 for ratio, _ in lines)
    print(f"{len(lines)} cases: geometric mean {mean:.2f}×; {losses} slower than their peer")


if __name__ == "__main__":
    main()
