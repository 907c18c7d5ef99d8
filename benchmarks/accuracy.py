"""Scores the default model and the baselines on the test rows of four data sets.

python benchmarks/accuracy.py DATA_FOLDER [--tasks wind imu] [--methods pattn forest] [--seeds 3]
"""

import argparse
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from baselines import BASELINES, embed

import pattn


@dataclass
class Task:
    file: str
    space: str
    targets: list[str]
    unit: str | None = "deg"
    ignore: list[str] = field(default_factory=list)
    group: str | None = None


PAIRS = ["usd_usd", "usd_jpy", "usd_gbp", "jpy_jpy", "jpy_gbp", "gbp_gbp"]
TASKS = {
    "wind": Task("wind_circle.csv", "angles", ["wind_dir_deg"]),
    "imu": Task("imu_so3.csv", "rotation", ["qw", "qx", "qy", "qz"], ignore=["t"], group="recording"),
    "fx": Task("fx_spd.csv", "spd_log", [f"next_{pair}" for pair in PAIRS], unit=None, ignore=["date"]),
    "rotamers": Task("rotamers_torus.csv", "angles", ["chi1_deg", "chi2_deg"]),
}


def default_model(task: Task, X: pd.DataFrame, y: pd.DataFrame, is_test: pd.Series, seed: int) -> list[float]:
    start = time.perf_counter()
    model = pattn.Regressor(task.space, task.unit, group=task.group, seed=seed).fit(X[~is_test], y[~is_test])
    seconds, scores = time.perf_counter() - start, model.evaluate(X[is_test], y[is_test])
    return [scores["mean_distance"], scores["energy_score"], scores["coverage"], seconds]


def baseline(name: str, task: Task, X: pd.DataFrame, y: pd.DataFrame, is_test: pd.Series, seed: int) -> list[float]:
    table = pd.get_dummies(X.drop(columns=task.group or [])).astype(float)
    features = torch.tensor(((table - table[~is_test].mean()) / table[~is_test].std()).to_numpy())
    points, test = torch.tensor(y.to_numpy(float)), torch.tensor(is_test.to_numpy())
    if task.space != "rotation":
        points = (
            points.deg2rad() if task.space == "angles" else points[:, torch.tensor([[0, 1, 2], [1, 3, 4], [2, 4, 5]])]
        )
    torch.manual_seed(seed)
    start = time.perf_counter()
    predictions, samples = BASELINES[name](features[~test], points[~test], features[test], task.space, seed)
    seconds, energy = time.perf_counter() - start, np.nan
    if samples is not None:
        # Pairing each sample with the next gives an unbiased estimate.
        draws = embed(samples.flatten(0, 1), task.space).unflatten(0, samples.shape[:2])
        misses = (draws - embed(points[test], task.space).unsqueeze(1)).norm(dim=2)
        energy = float((misses - (draws - draws.roll(1, 1)).norm(dim=2) / 2).mean())
    distance = pattn.distance(predictions, points[test], task.space).mean()
    return [float(distance.rad2deg() if task.unit else distance), energy, np.nan, seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with " + ", ".join(task.file for task in TASKS.values()))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--methods", nargs="+", choices=["pattn", *BASELINES], default=["pattn", *BASELINES])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("task      method    distance  (range)  energy  coverage  seconds")
    for name in arguments.tasks:
        task = TASKS[name]
        table = pd.read_csv(arguments.data / task.file)
        data = table.drop(columns=[*task.targets, *task.ignore, "split"]), table[task.targets], table["split"] == "test"
        for method in arguments.methods:
            runs = [
                default_model(task, *data, seed) if method == "pattn" else baseline(method, task, *data, seed)
                for seed in range(arguments.seeds)
            ]
            (distance, energy, coverage, seconds), spread = np.mean(runs, 0), np.ptp(runs, 0)[0]
            line = f"{name:9} {method:9} {distance:8.3f} {spread:8.3f} {energy:7.4f} {coverage:9.3f} {seconds:8.1f}"
            print(line.replace("nan", "  –"), flush=True)


if __name__ == "__main__":
    main()
