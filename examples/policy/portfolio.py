"""Chooses a portfolio of 20 assets from their expected returns, and compares with OSQP on unseen returns.

The cost is Markowitz's: risk less return. No weight is negative, and none of four sectors holds more than a limit.
"""

import argparse

import numpy as np
import osqp
import scipy.sparse
import torch
from verdict import report, timed

import pattn

ASSETS, SECTORS, AVERSION = 20, 4, 5.0

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sector", type=float, default=0.5, help="the most in one sector")
parser.add_argument("--asset", type=float, default=1.0, help="the most in one asset")
parser.add_argument("--steps", type=int)
options = parser.parse_args()

random = np.random.default_rng(0)
sectors = np.repeat(np.eye(SECTORS), ASSETS // SECTORS, axis=1)
factors = np.c_[random.uniform(0.1, 0.2, ASSETS), sectors.T * random.uniform(0.05, 0.15, (ASSETS, 1))]
risk = AVERSION * (factors @ factors.T + np.diag(random.uniform(0.1, 0.3, ASSETS) ** 2))
train, test = (torch.tensor(random.normal(0.06, 0.04, (rows, ASSETS))).float() for rows in (200_000, 10_000))


def cost(returns: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return ((weights @ torch.from_numpy(risk).to(weights) / 2 - returns) * weights).sum(1)


limits = np.full(SECTORS, options.sector)
allowed = pattn.sets.Polytope(A=sectors, b=limits, upper=options.asset, space="simplex")
policy, seconds = timed(lambda: pattn.Policy(allowed, cost, steps=options.steps).fit(train), 1)
print(f"fitted in {seconds:.0f} s, with {len(policy.particles_)} particles")
ours, our_seconds = timed(lambda: policy.decide(test).points, 9)

# The solver is set up once, keeps its factorisation and starts warm, at its default accuracy.
rows = np.r_[np.ones((1, ASSETS)), sectors, np.eye(ASSETS)]
lower, upper = np.r_[1, np.zeros(SECTORS + ASSETS)], np.r_[1, limits, np.full(ASSETS, options.asset)]
solver = osqp.OSQP()
solver.setup(
    scipy.sparse.csc_matrix(risk), np.zeros(ASSETS), scipy.sparse.csc_matrix(rows), lower, upper, verbose=False
)


def solve(all_returns: torch.Tensor) -> torch.Tensor:
    solutions = []
    for returns in all_returns.double().numpy():
        solver.update(q=-returns)
        solutions.append(solver.solve(raise_error=True).x)
    return torch.from_numpy(np.array(solutions))


solver_seconds = timed(lambda: solve(test), 3)[1]
solver.update_settings(eps_abs=1e-8, eps_rel=1e-8)
# The cost is linear in the returns, so the best constant portfolio is the best for their mean.
optimal, constant = solve(test), solve(test.mean(0, keepdim=True)).expand_as(test)
sums = ours.double().numpy() @ rows.T
print(f"weights sum to 1 within {np.abs(sums[:, 0] - 1).max():.0e}")
violation = np.maximum(lower - sums, sums - upper)[:, 1:].max()
costs = [cost(test.double(), weights.double()) for weights in (ours, optimal, constant)]
report("OSQP", *costs, violation, our_seconds, solver_seconds)
