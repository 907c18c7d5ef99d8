"""Places a station on a bent island with a lake, and compares with a dense search on unseen inputs.

The station should be near whichever of three moving towns it serves best, away from two fixed hazards, and at least a
set distance from a moving storm. The cost is a black box in NumPy, with several local minima.
"""

import argparse

import numpy as np
from verdict import report, timed

import pattn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int)
parser.add_argument("--refine", type=int, default=16)
options = parser.parse_args()

COAST = [[0, 0], [1, 0], [1, 1], [0.65, 1], [0.65, 0.45], [0.35, 0.45], [0.35, 1], [0, 1], [0, 0]]
LAKE = [[0.4, 0.1], [0.4, 0.3], [0.6, 0.3], [0.6, 0.1], [0.4, 0.1]]
HAZARDS, STORM = [(0.15, 0.5), (0.85, 0.25)], 0.15
island = pattn.sets.Region({"type": "Polygon", "coordinates": [COAST, LAKE]}, space="euclidean")


def squared(y: np.ndarray, east: np.ndarray | float, north: np.ndarray | float) -> np.ndarray:
    return (y[..., 0] - east) ** 2 + (y[..., 1] - north) ** 2


def cost(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    served = sum(np.exp(-squared(y, x[..., i], x[..., i + 1]) / 0.15) for i in (0, 2, 4))
    return sum(0.8 * np.exp(-squared(y, *hazard) / 0.02) for hazard in HAZARDS) - served


def storm(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return STORM**2 - squared(y, x[..., 6], x[..., 7])


random = np.random.default_rng(0)
train, test = (random.random((rows, 8), np.float32) for rows in (200_000, 2000))
policy, seconds = timed(lambda: pattn.Policy(island, cost, storm, steps=options.steps).fit(train), 1)
print(f"fitted in {seconds:.0f} s, with {len(policy.particles_)} particles")
(ours, feasible), our_seconds = timed(lambda: policy.decide(test, options.refine), 9)
assert feasible.all()

# Every point of a 201 × 201 grid that is on the island, its coast included.
grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 201)] * 2), -1).reshape(-1, 2)
grid = np.asfortranarray(grid[island.distance(grid) < 1e-9], np.float32)
optimal, search_seconds = timed(
    lambda: np.array([np.where(storm(x, grid) <= 0, cost(x, grid), np.inf).min() for x in test]), 1
)
# No one place is always clear of the storm, so the constant is excused from it. That only narrows the gap.
constant = cost(test, grid[sum(cost(x, grid) for x in test).argmin()])
violation = max(island.distance(ours).max().item(), storm(test, ours).max())
report(f"a search of {len(grid)} points", cost(test, ours), optimal, constant, violation, our_seconds, search_seconds)
