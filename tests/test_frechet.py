"""Means and medians against independent libraries and brute force."""

import math

import numpy as np
import pytest
import torch
from samples import SPACES, points
from scipy.spatial.transform import Rotation
from torch.testing import assert_close

import pattn

pytestmark = pytest.mark.usefixtures("each_device")
CENTRES = [(pattn.frechet_mean, 2), (pattn.frechet_median, 1)]


def cost(x, logits, particles, space, power):
    """`[rows, C]` for points `x [rows or 1, C, m]`, by the plain formula."""
    distances = torch.ops.pattn_reference.distance(x[:, :, None], particles[:, None], space)
    return (distances**power * logits.softmax(-1)[:, None]).sum(-1)


@pytest.mark.parametrize(("space", "peer"), [("spd", "mean_riemann"), ("spd_log", "mean_logeuclid")])
@pytest.mark.parametrize("side", [2, 3, 12])
def test_against_pyriemann(space, peer, side):
    peer = getattr(pytest.importorskip("pyriemann.geometry.mean"), peer)
    logits, particles = torch.randn(30).double(), points(f"spd:{side}", 30, spread=0.7)
    options = {"tol": 1e-13, "maxiter": 500} if space == "spd" else {}
    expected = peer(particles.numpy(), sample_weight=logits.softmax(0).numpy(), **options)
    assert_close(pattn.frechet_mean(logits, particles, space=space).numpy(), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("space", ["sphere", "hyperbolic"])
def test_against_geomstats(space, monkeypatch):
    monkeypatch.setattr(np, "trapz", np.trapezoid, raising=False)  # geomstats imports this old name
    pytest.importorskip("geomstats")
    from geomstats.geometry.hypersphere import Hypersphere
    from geomstats.geometry.poincare_ball import PoincareBall
    from geomstats.learning.frechet_mean import FrechetMean

    logits, particles = torch.randn(40).double(), points(f"{space}:3", 40)
    estimator = FrechetMean(Hypersphere(2) if space == "sphere" else PoincareBall(3)).set(epsilon=1e-22, max_iter=500)
    expected = estimator.fit(particles.numpy(), weights=logits.softmax(0).numpy()).estimate_
    assert_close(pattn.frechet_mean(logits, particles, space=space).numpy(), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize(("centre", "power"), CENTRES)
def test_scipy_finds_no_turn_left_to_make(centre, power):
    logits, particles = torch.randn(40).double(), points("rotation", 40)
    found = Rotation.from_quat(centre(logits, particles, space="rotation").numpy(), scalar_first=True)
    steps = (found.inv() * Rotation.from_quat(particles.numpy(), scalar_first=True)).as_rotvec()
    pulls = logits.softmax(0).numpy() * np.linalg.norm(steps, axis=1) ** (power - 2)
    assert np.linalg.norm(pulls @ steps) < 1e-14


@pytest.mark.parametrize(("centre", "power"), CENTRES)
@pytest.mark.parametrize("count", [2, 3, 6, 20, 100])
@pytest.mark.parametrize("space", ["angles:1", "angles:2", "sphere:2", "sphere:3", "rotation"])
def test_no_point_of_a_grid_does_better(space, count, centre, power):
    rows = 24
    logits, particles = torch.randn(rows, count).double(), points(space, rows, count, spread=100.0)
    grid = points(space, 1, 1500, spread=100.0)
    found = cost(centre(logits, particles, space=space)[:, None], logits, particles, space, power)
    distances = pattn.distance(grid[:, :, None], particles[:, None], space)
    least = (distances**power @ logits.softmax(-1)[..., None]).amin(1)
    least = least.minimum(cost(particles, logits, particles, space, power).amin(1, keepdim=True))
    assert (found <= least + 1e-12).all()


@pytest.mark.parametrize(("centre", "power"), CENTRES)
@pytest.mark.parametrize("sharpness", [0.5, 3.0, 30.0])
@pytest.mark.parametrize("space", SPACES)
def test_float32_reaches_its_precision(space, sharpness, centre, power):
    logits, particles = sharpness * torch.randn(200, 50), points(space, 200, 50).float()
    single, double = centre(logits, particles, space=space), centre(logits.double(), particles.double(), space=space)
    errors = pattn.distance(single, double, space)
    assert errors.median() < 5e-7
    # A median between two heavy particles lies in a nearly level valley, where only its cost is well determined.
    assert errors.max() < 3e-6 or power == 1
    costs = [pattn.wasserstein(logits.double(), particles.double(), x, space=space, p=power) for x in (single, double)]
    assert (costs[0] - costs[1]).max() < 2e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_badly_conditioned_matrices(dtype):
    """The mean of A and its inverse, with any number of such pairs, is the identity."""
    logs = torch.randn(10, 3, 3).double()
    logs = (logs + logs.mT) / torch.linalg.eigvalsh(logs + logs.mT).abs().amax(-1)[:, None, None]
    particles = torch.linalg.matrix_exp(torch.cat([logs, -logs]) * (4 if dtype == torch.float32 else 10))
    for centre, _ in CENTRES:
        found = centre(torch.zeros(20, dtype=dtype), particles.to(dtype), space="spd")
        assert_close(found, torch.eye(3, dtype=dtype), rtol=0, atol=1e-4 if dtype == torch.float32 else 1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_hard_medians(dtype):
    def median(particles):
        return pattn.frechet_median(torch.zeros(len(particles), dtype=dtype), torch.as_tensor(particles, dtype=dtype))

    assert_close(median([[0, 0], [2, 0], [1, 5]]), torch.tensor([1, math.tan(math.pi / 6)], dtype=dtype))
    assert median([[i**3, 2 * i**3] for i in range(101)]).tolist() == [50**3, 2 * 50**3]
    assert median([[1, 1]] * 4 + [[5, 1], [1, 7], [9, 9], [8, 3], [0, -2]]).tolist() == [1, 1]
    assert_close(median([[0, 1], [0, -1], [1e9, 0]]), torch.tensor([math.tan(math.pi / 6), 0], dtype=dtype))
    assert_close(median([[0, 0], [2e-12, 0], [1e-12, 5e-12]]) * 1e12, median([[0, 0], [2, 0], [1, 5]]))


@pytest.mark.parametrize("namespace", [pattn, torch.ops.pattn_reference])
def test_a_median_on_a_particle_passes_its_gradient_to_that_particle(namespace):
    logits = torch.tensor([0.3, 0.4, 0.3]).log().requires_grad_()
    particles = torch.tensor([[-1.0, 0.1], [0.0, 0.0], [1.0, 0.1]], requires_grad=True)
    namespace.frechet_median(logits, particles).backward(torch.tensor([2.0, 3.0]))
    assert logits.grad.tolist() == [0, 0, 0]
    assert particles.grad.tolist() == [[0, 0], [2, 3], [0, 0]]


@pytest.mark.parametrize("space", ["euclidean:3", "sphere:3", "spd:2"])
@pytest.mark.parametrize(("rows", "count"), [(3, 300), (20, 300)])
def test_medoid_by_search_and_by_product(space, rows, count):
    logits, particles = 2 * torch.randn(rows, count).double(), points(space, count, spread=1.0)
    expected = (logits.softmax(-1) @ pattn.distance(particles[:, None], particles, space)).argmin(-1)
    assert pattn.medoid(logits, particles, space=space).equal(particles[expected])
