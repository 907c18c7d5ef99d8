"""Learning from an objective, on problems whose optima are known."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

import pattn
from pattn import Policy

QUICK = {"steps": 400, "particles": 400, "width": 48, "depth": 2}
SQUARE = pattn.sets.Box([-1, -1], [1, 1])


def squared(x, y):
    return ((x - y) ** 2).sum(1)


def inputs(rows):
    return 3 * torch.rand(rows, 2) - 1.5


@pytest.fixture(scope="module")
def clamp():
    torch.manual_seed(0)
    return Policy(SQUARE, squared, **QUICK | {"steps": 800}).fit(inputs(5000))


def test_a_convex_problem_is_solved_between_the_particles(clamp):
    """Corollary E.1."""
    x = inputs(500)
    points, feasible = clamp.decide(x)
    assert feasible.all() and points.abs().max() <= 1 and len(clamp.particles_) < 30
    assert (points - x.clamp(-1, 1)).norm(dim=1).mean() < 0.04


def test_on_a_sphere_the_decision_is_the_frechet_mean():
    """Corollary E.2. The 100 particles are about 0.35 apart."""
    x = torch.randn(5000, 3)
    policy = Policy(pattn.sets.Whole("sphere:3"), lambda x, y: -(x * y).sum(1), **QUICK).fit(x)
    points = policy.decide(x[:500]).points
    assert torch.allclose(points.norm(dim=1), torch.ones(500))
    assert pattn.distance(points, normalize(x[:500]), "sphere").mean() < 0.06


def test_a_black_box_finds_a_narrow_well_beside_a_wide_one():
    """Theorem 2.2. The expected cost alone would collapse onto the wide well, which is better at first."""

    def wells(x, y):
        assert isinstance(y, np.ndarray)
        return np.where(np.abs(y[:, 0] - 0.8 * x[:, 0]) < 0.03, -1.0, -0.6 * np.exp(-((y[:, 0] + 0.5) ** 2) / 0.3))

    x = np.random.default_rng(0).uniform(0.3, 1, (2000, 1))
    points = Policy(pattn.sets.Box([-1], [1]), wells, **QUICK).fit(x).decide(x).points
    assert points.dtype == np.float64 and (wells(x, points) == -1).mean() > 0.98


@pytest.mark.parametrize("kind", ["jump", "own weights"])
def test_a_gradient_that_misses_the_cost_is_not_followed(kind):
    weight = torch.ones((), requires_grad=True)

    def cost(x, y):
        outside = ((x - y).norm(dim=1) > 0.3).float()
        return outside + 0.1 * y.sum(1) if kind == "jump" else weight * outside

    x = inputs(2000) / 1.5
    assert ((Policy(SQUARE, cost, **QUICK).fit(x).decide(x).points - x).norm(dim=1) <= 0.3).float().mean() > 0.9


def test_a_frame_is_read_by_name():
    frame = pd.DataFrame({"east": np.linspace(-1, 1, 50), "north": np.arange(50) % 2 == 0})
    policy = Policy(SQUARE, squared, steps=np.int64(20), particles=64).fit(frame)
    assert np.array_equal(policy.decide(frame[["north", "east"]]).points, policy.decide(frame.to_numpy(float)).points)
    with pytest.raises(ValueError, match="lacks the column `east`"):
        policy.decide(frame[["north"]])


def test_refining_never_costs_more_and_ends_at_the_best_particle():
    listed, x = torch.randn(60, 2), torch.randn(300, 2)
    policy = Policy(pattn.sets.Points(listed), squared, **QUICK | {"steps": 10}).fit(x)
    plain, some, every = (squared(x, policy.decide(x, refine).points) for refine in (0, 5, 1000))
    assert (some <= plain).all() and some.mean() < plain.mean()
    assert torch.allclose(every, torch.cdist(x.double(), listed.double()).amin(1).square().float(), atol=1e-6)


@pytest.mark.parametrize("convert", [torch.Tensor.clone, torch.Tensor.numpy], ids=["gradient", "black box"])
def test_a_hard_constraint_masks_and_reports_rows_with_nothing_left(convert):
    """The greatest first coordinate that is at most x is x."""
    policy = Policy(SQUARE, lambda x, y: y[:, 1] ** 2 / 20 - y[:, 0], lambda x, y: y[:, 0] - x[:, 0], **QUICK)
    x = torch.linspace(-1.5, 1, 200)[:, None]
    points, feasible = map(torch.as_tensor, policy.fit(convert(x)).decide(convert(x)))
    assert torch.equal(feasible, x[:, 0] > -1) and points[~feasible].isnan().all()
    slack = (x[:, 0] - points[:, 0])[feasible]
    assert slack.min() >= 0 and slack.mean() < 0.04


def test_a_soft_constraint_is_a_penalty():
    """(y − 1)² + max(y − x, 0) is least at max(x, ½)."""
    line, x = pattn.sets.Box([-1], [1]), torch.linspace(-1, 0.9, 200)[:, None]
    policy = Policy(line, lambda x, y: (y[:, 0] - 1) ** 2, lambda x, y: y - x, penalty=1, **QUICK).fit(x)
    points, feasible = policy.decide(x)
    assert (points - x.clamp_min(0.5)).abs().mean() < 0.02
    assert torch.equal(feasible, (points <= x)[:, 0])


def test_a_policy_is_saved_and_pickled(clamp, tmp_path):
    x, path = inputs(10), tmp_path / "policy.safetensors"
    clamp.save(path)
    for other in (Policy(SQUARE, squared).load(path), pickle.loads(pickle.dumps(clamp))):
        assert torch.equal(other.decide(x).points, clamp.decide(x).points)
    with pytest.raises(ValueError, match="another set"):
        Policy(pattn.sets.Ball([0, 0], 1), squared).load(path)
    with pytest.raises(ValueError, match="fitted on a convex set"):
        Policy(pattn.sets.Points(clamp.particles_), squared).load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RuntimeError, match="damaged or cut short"):
        Policy(SQUARE, squared).load(path)


def test_inputs_are_checked(clamp):
    assert clamp.decide(torch.zeros(0, 2), 3).points.shape == (0, 2)
    assert SQUARE.contains(clamp.decide([[1e300, 0]]).points).all()
    with pytest.raises(RuntimeError, match=r"`x` expected shape \[rows, 2\], got \[3\]"):
        clamp.decide(torch.zeros(3))
    with pytest.raises(RuntimeError, match=r"`x\[1\]` expected finite"):
        clamp.decide([[0, 0], [0, np.nan]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((SQUARE, lambda x, y: squared(x, y).mean()), RuntimeError, "`cost` expected to return a result for each"),
        ((SQUARE, lambda x, y: y[:, 0].log()), RuntimeError, "`cost` expected to return finite numbers, got NaN for x"),
        ((SQUARE, squared, lambda x, y: y[:, 0] > 0), RuntimeError, "`constraint` expected to return numbers"),
        ((SQUARE, squared, None, 1.0), RuntimeError, "`penalty` needs a `constraint`"),
        ((pattn.sets.Whole("euclidean:2"), squared), RuntimeError, "expected a bounded set"),
        ((SQUARE, lambda x, y: {}["oops"]), KeyError, "oops"),
    ],
)
def test_a_faulty_problem_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        Policy(*arguments, **QUICK).fit(inputs(10))


@pytest.mark.parametrize("example", ["portfolio", "placement"])
def test_the_examples_near_their_solvers(example):
    """With a twentieth of the training, they close most of the gap."""
    script = Path(__file__).parents[1] / f"examples/policy/{example}.py"
    out = subprocess.run([sys.executable, script, "--steps", "200"], check=True, capture_output=True, text=True).stdout
    assert "largest violation 0\n" in out and float(re.search(r"gap left (\S+)%", out)[1]) < 20
