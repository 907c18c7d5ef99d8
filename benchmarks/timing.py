"""Times rivals side by side, and measures the memory that each needs."""

import ctypes
import gc
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import torch

import pattn

ROOT = Path(__file__).parents[1]
Work = Callable[[], object]


def milliseconds(rivals: Mapping[str, Work], seconds: float = 1.0) -> dict[str, float]:
    """The median time of each. They take turns, so a change in the machine's speed affects all alike."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for work in rivals.values():
        work()
    for _ in range(3):
        for name, work in rivals.items():
            end = time.perf_counter() + seconds / 3 / len(rivals)
            while True:
                start = time.perf_counter()
                work()
                times[name].append(time.perf_counter() - start)
                if start + times[name][-1] > end:
                    break
    return {name: 1e3 * statistics.median(found) for name, found in times.items()}


def from_rust(what: str | Path) -> float:
    """The milliseconds that `calls.rs` finds for an operator or a model."""
    cargo = [sys.executable, ROOT / "scripts/native.py", "bench", "--quiet", "--bench", "calls", "--", what]
    return float(subprocess.run(cargo, check=True, stdout=subprocess.PIPE).stdout)


def megabytes(work: Work) -> float:
    """How far the process's resident memory rises during one call (Linux)."""

    def status(field: str) -> float:
        return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024

    gc.collect()
    pattn.empty_cache()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def compare(title: str, rivals: Mapping[str, Work], goal: float | None = None) -> None:
    """Prints one line: `pattn` against the fastest other rival."""
    times = milliseconds(rivals, 2.0)
    ours = times.pop("pattn")
    best = min(times, key=times.__getitem__)
    others = ", ".join(f"{name} {time:.3g}" for name, time in times.items())
    memory = f"{megabytes(rivals['pattn']):.0f} MB against {megabytes(rivals[best]):.0f}"
    wanted = f" (goal {goal:g}×)" if goal else ""
    print(f"{title}: {times[best] / ours:.1f}×{wanted}; {ours:.3g} ms against {others}; {memory}", flush=True)


def run_chosen(cases: Iterable[tuple[str, Callable[[str], object]]]) -> None:
    """Runs the cases whose titles hold a word of the command line, or all."""
    for title, run in cases:
        if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
            torch.manual_seed(0)
            run(title)
