"""Time and peak memory of `pattn fit` and `pattn predict` as a table grows.

python benchmarks/scale.py [--rows 100000 1000000] [--pattn target/release/pattn]
"""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path


def write_table(path, rows, seed):
    """Ten numbers and a category that turn a direction, with 10° of noise. The best mean error is 8.0°."""
    rng = random.Random(seed)
    with path.open("w") as file:
        print(*(f"x{i}" for i in range(10)), "site", "dir", sep=",", file=file)
        for _ in range(rows):
            x, site = [rng.gauss(0, 1) for _ in range(10)], rng.randrange(20)
            direction = (60 * x[0] + 30 * x[1] * x[2] + 18 * site + rng.gauss(0, 10)) % 360
            print(*(f"{value:.4f}" for value in x), f"site {site}", f"{direction:.1f}", sep=",", file=file)


def measure(*command):
    """Seconds on the clock, seconds on the processors, and peak resident megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--pattn", default=Path(__file__).parents[1] / "target/release/pattn")
    args = parser.parse_args()
    print("| Command | Rows | Seconds | CPU seconds | Peak MB | Test error |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        train, test, model = (Path(folder, name) for name in ["train.csv", "test.csv", "model.safetensors"])
        write_table(test, 5000, seed=1)
        for rows in args.rows:
            write_table(train, rows, seed=0)
            target = ["--target", "dir", "--space", "angles", "--unit", "deg"]
            fit = measure(args.pattn, "fit", train, *target, "--out", model)
            error = json.loads(subprocess.check_output([args.pattn, "eval", model, test, "--json"]))["mean_distance"]
            print("| fit | {:,} | {:.1f} | {:.1f} | {:.0f} | {:.2f}° |".format(rows, *fit, error), flush=True)
            predict = measure(args.pattn, "predict", model, train)
            print("| predict | {:,} | {:.1f} | {:.1f} | {:.0f} | |".format(rows, *predict), flush=True)


if __name__ == "__main__":
    main()
