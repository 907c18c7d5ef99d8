"""Times each command from start-up to exit on the wind data, and a loaded model's answer for one row."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from timing import ROOT, from_rust, milliseconds

import pattn

COMMANDS = [
    "--help",
    "fit {wind}/train.csv --target wind_dir_deg --space angles --unit deg --out wind.safetensors",
    "predict wind.safetensors one.csv",
    "predict wind.safetensors {wind}/test.csv",
    "predict wind.safetensors {wind}/test.csv --coverage 0.9",
    "eval wind.safetensors {wind}/test.csv",
    "report wind.safetensors {wind}/test.csv --out wind.html",
    "compare a.csv b.csv",
    "transport fit a.csv --out map.safetensors",
    "transport sample map.safetensors --count 1000",
    "transport assign map.safetensors b.csv",
    "paper rates",
]


def one_row(title: str, model: Path, x: torch.Tensor) -> None:
    loaded = pattn.load(model)
    times = milliseconds({"predict": lambda: loaded.predict(x)})
    rust = from_rust(model)
    sizes = f"{len(loaded.readout.particles)} particles, {loaded.header['members']} members"
    print(f"one row of {title} ({sizes}): {1e3 * rust:.0f} µs from Rust, {1e3 * times['predict']:.0f} µs from Python")


with tempfile.TemporaryDirectory() as name:
    folder, random, test = Path(name), np.random.default_rng(0), pd.read_csv(ROOT / "examples/wind/test.csv")
    test[:1].to_csv(folder / "one.csv", index=False)
    for file in ("a.csv", "b.csv"):
        pd.DataFrame(random.normal(size=(1000, 2)), columns=["x", "y"]).to_csv(folder / file, index=False)
    for command in COMMANDS:
        start, words = time.perf_counter(), command.format(wind=ROOT / "examples/wind").split()
        subprocess.run([Path(sys.executable).with_name("pattn"), *words], cwd=folder, check=True, capture_output=True)
        print(f"{time.perf_counter() - start:6.2f} s  pattn {command.format(wind='wind')}", flush=True)
    one_row(
        "the wind model", folder / "wind.safetensors", torch.tensor(test.drop(columns="wind_dir_deg")[:1].to_numpy())
    )
    x = torch.randn(20_000, 8)
    directions = torch.nn.functional.normalize(x[:, :3] + 0.3 * torch.randn(20_000, 3))
    pattn.Regressor("sphere", steps=300).fit(x, directions).save(folder / "sphere.safetensors")
    one_row("a model on the sphere", folder / "sphere.safetensors", x[:1])
