"""Values worked by hand, identities from paper 1, and independent libraries."""

import math

import numpy as np
import pytest
import torch
from samples import points
from scipy.spatial.transform import Rotation
from scipy.stats import chisquare
from torch.testing import assert_close

import pattn

pytestmark = pytest.mark.usefixtures("each_device")


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


@pytest.fixture(params=["pattn", "pattn_reference"])
def ops(request):
    return getattr(torch.ops, request.param)


def test_three_particles_on_a_line(ops):
    logits, particles, target = tensor([0.2, 0.35, 0.45]).log(), tensor([[0], [1], [5]]), tensor([2])
    measure = (logits, particles)
    assert_close(ops.p_attention(logits), tensor([0.2, 0.35, 0.45]))
    assert_close(ops.attention(*measure), tensor([2.6]))
    assert_close(ops.wasserstein(*measure, target), tensor(0.4 + 0.35 + 1.35))
    assert_close(ops.wasserstein(*measure, target, p=2), tensor(math.sqrt(0.8 + 0.35 + 4.05)))
    assert_close(ops.wasserstein(*measure, target, p=3), tensor((1.6 + 0.35 + 12.15) ** (1 / 3)))
    assert_close(ops.energy_score(*measure, target), tensor(2.1 - (0.2 * 0.35 + 0.2 * 0.45 * 5 + 0.35 * 0.45 * 4)))
    assert_close(ops.cross_entropy(*measure, target, 0.0), tensor(-math.log(0.35)))
    assert_close(ops.cross_entropy(*measure, target, 1.0), -(tensor([-2, -0.5, -4.5]).softmax(0) * logits).sum())
    assert_close(ops.brier_score(*measure, target), tensor(0.2**2 + 0.65**2 + 0.45**2))
    assert_close(ops.frechet_mean(*measure), tensor([2.6]))
    assert [op(*measure).item() for op in (ops.frechet_median, ops.medoid, ops.mode)] == [1, 1, 5]
    assert_close(ops.topk(*measure, 2), (tensor([[5], [1]]), tensor([0.45, 0.35])))
    assert_close(ops.nearest(target, particles, 2), (tensor([1, 2]), torch.tensor([1, 0])))


def test_equally_near_particles_share_the_label(ops):
    found = ops.cross_entropy(tensor([0.2, 0.8]).log(), tensor([[-1], [1]]), tensor([0]), 0.0)
    assert_close(found, tensor(-math.log(0.2 * 0.8) / 2))


def test_distances(ops):
    assert_close(ops.distance(tensor([0.1, 6.0]), tensor([6.0, 0.1]), "angles"), tensor((2 * math.pi - 5.9) * 2**0.5))
    assert_close(ops.distance(tensor([1, 0, 0]), tensor([0.6, 0.8, 0]), "sphere"), tensor(math.acos(0.6)))
    assert_close(ops.distance(tensor([0, 0]), tensor([0.5, 0]), "hyperbolic"), tensor(math.log(3)))
    assert_close(ops.distance(tensor([0, 0]), tensor([1.5, 8]), "angles:1@2*euclidean@0.5"), tensor(5))
    a, b = points("rotation", 2, 20, spread=2.0)
    turns = [Rotation.from_quat(q.numpy(), scalar_first=True) for q in (a, b)]
    assert_close(ops.distance(a, b, "rotation").numpy(), (turns[0].inv() * turns[1]).magnitude())
    assert_close(ops.attention(torch.zeros(20, 1), a[:, None], space="rotation").numpy(), turns[0].as_matrix())
    pyriemann = pytest.importorskip("pyriemann.geometry.distance")
    a, b = points("spd:4", 2, 20, spread=1.0)
    assert_close(ops.distance(a, b, "spd").numpy(), pyriemann.distance_riemann(a.numpy(), b.numpy()))
    assert_close(ops.distance(a, b, "spd_log").numpy(), pyriemann.distance_logeuclid(a.numpy(), b.numpy()))


def test_lemma_c1_the_expectation_stays_in_a_convex_set_and_is_no_farther():
    logits, particles, target = 3 * torch.randn(200, 30), torch.rand(30, 4), torch.rand(200, 4)
    expectation = pattn.attention(logits, particles)
    assert ((expectation >= 0) & (expectation <= 1)).all()
    assert ((expectation - target).norm(dim=-1) <= pattn.wasserstein(logits, particles, target) + 1e-6).all()


def test_lemma_c2_the_expectation_is_classical_attention():
    logits, particles, weights = torch.randn(6, 9), torch.randn(9, 4, 3), torch.full((9, 4), 0.25)
    assert_close(pattn.attention(logits, particles, weights), logits.softmax(-1) @ particles.mean(1))
    assert_close(
        pattn.attention(logits, particles, weights),
        pattn.p_attention(logits, weights).flatten(1) @ particles.flatten(0, 1),
    )


@pytest.mark.parametrize("p", [1, 2])
def test_equation_11_is_the_exact_transport_cost(p):
    ot = pytest.importorskip("ot")
    logits, particles, target = torch.randn(40).double(), points("euclidean:3", 40), points("euclidean:3")
    costs = ot.dist(particles.numpy(), target[None].numpy(), "euclidean") ** p
    assert pattn.wasserstein(logits, particles, target, p=p) ** p == pytest.approx(
        ot.emd2(logits.softmax(0).numpy(), np.ones(1), costs)
    )


def test_samples_follow_the_masses_and_the_seed(ops):
    logits, particles = torch.randn(150), torch.arange(150.0)[:, None]
    logits[::3] = -torch.inf
    torch.manual_seed(5)
    draws = ops.sample(logits, particles, 100_000)
    counts, mass = draws.flatten().long().bincount(minlength=150), logits.double().softmax(0)
    assert counts[::3].sum() == 0
    assert chisquare(counts[mass > 0].numpy(), 100_000 * mass[mass > 0].numpy()).pvalue > 0.001
    torch.manual_seed(5)
    assert ops.sample(logits, particles, 100_000).equal(draws)


def test_sampled_pairs_are_unbiased():
    logits, particles = torch.randn(12).double().requires_grad_(), points("sphere:3", 12).requires_grad_()
    target, rows = points("sphere:3"), 40_000
    exact = pattn.energy_score(logits, particles, target, space="sphere")
    sampled = pattn.energy_score(
        logits.expand(rows, 12), particles, target.expand(rows, 3), space="sphere", pairs=2
    ).mean()
    results = [(loss, *torch.autograd.grad(loss, [logits, particles])) for loss in (sampled, exact)]
    assert_close(*results, rtol=0, atol=2e-3)
