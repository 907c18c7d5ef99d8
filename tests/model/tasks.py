"""Small tasks whose answers are known."""

import numpy as np
import pandas as pd

QUICK = {"steps": 150, "members": 2, "particles": 512, "width": 32, "batch_size": 128}
BRIEF = QUICK | {"steps": 20, "particles": 64}


def apart(a, b):
    """Degrees between directions."""
    return np.abs((np.asarray(a) - np.asarray(b) + 180) % 360 - 180)


def winds(rows, seed=0):
    """A direction that a number, an angle and a category each turn, with 5° of noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "speed": rng.uniform(-2, 2, rows),
            "before": rng.uniform(0, 360, rows),
            "site": rng.choice(["coast", "hill", "Málaga"], rows),
        }
    )
    turn = table["before"] + 20 * table["speed"] + 90 * (table["site"] == "hill")
    return table, ((turn + rng.normal(0, 5, rows)) % 360).rename("direction")


def forks(rows, seed=0):
    """The point (x + 2, x) with probability 0.7 and otherwise (x − 2, x), with noise 0.1."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 1))
    return x, x + np.c_[np.where(rng.random(rows) < 0.7, 2, -2), np.zeros(rows)] + rng.normal(0, 0.1, (rows, 2))
