"""What both examples measure."""

import statistics
import time
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")


def timed(work: Callable[[], Result], runs: int) -> tuple[Result, float]:
    """The result, and the median of the seconds."""
    seconds = []
    for _ in range(runs):
        start, result = time.perf_counter(), work()
        seconds.append(time.perf_counter() - start)
    return result, statistics.median(seconds)


def report(solver: str, ours: Any, optimal: Any, constant: Any, violation: float, *seconds: float) -> None:
    """Prints a policy's costs beside the optimal ones and those of the best constant, and its time beside theirs."""
    print(f"largest violation {max(violation, 0):g}")
    print(f"mean cost {ours.mean():.5f}; optimum {optimal.mean():.5f}; best constant {constant.mean():.5f}")
    print(f"share of the gap left {(ours - optimal).mean() / (constant - optimal).mean():.2%}")
    each = [f"{1e6 * total / len(ours):.3g} µs" for total in seconds]
    print(f"{each[0]} a decision, against {each[1]} for {solver}: {seconds[1] / seconds[0]:.0f}× as fast")
