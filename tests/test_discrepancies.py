"""Distances between samples, against POT, SciPy and formulas."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import ot
import pytest
import torch
from samples import SPACES, evaluate, points
from scipy import spatial, stats
from torch.testing import assert_close

import pattn

KERNELS = {
    "gaussian": lambda d, h: torch.exp(-(d**2) / (2 * h**2)),
    "laplace": lambda d, h: torch.exp(-d / h),
    "imq": lambda d, h: (h**2 + d**2) ** -0.5,
    "energy": lambda d, h: -d,
}
BACK_ENDS = pytest.mark.parametrize("ops", [torch.ops.pattn, torch.ops.pattn_reference], ids=["kernel", "formula"])


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def masses(count):
    return torch.rand(count, dtype=torch.float64) ** 3


def exact(x, y, x_mass=None, y_mass=None, space="euclidean", p=1.0):
    a, b = (torch.ones(len(z), dtype=torch.float64) if m is None else m for z, m in [(x, x_mass), (y, y_mass)])
    costs = pattn.distance(x[:, None], y, space) ** p
    return ot.emd2(a / a.sum(), b / b.sum(), costs, numItermax=10**7) ** (1 / p)


@pytest.mark.parametrize("p", [1.0, 2.0, 3.5])
@pytest.mark.parametrize("space", SPACES)
def test_wasserstein_and_its_gradients_match_pot(space, p):
    x, y = points(space, 150, spread=0.8), points(space, 90, spread=0.5)
    given = {"x": x, "y": y, "x_mass": masses(150), "y_mass": masses(90), "space": space, "p": p}
    assert_close(evaluate(pattn.wasserstein_distance, given), evaluate(exact, given), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_the_circle_matches_pot(seed):
    torch.manual_seed(seed)
    n, m = torch.randint(1, 9, (2,)).tolist()
    x, y = (torch.randint(-12, 12, (size, 1)).double() * math.pi / 6 for size in (n, m))
    for options in [{"p": 1.0}, {"p": 2.0}, {"x_mass": masses(n), "y_mass": masses(m)}]:
        assert_close(
            pattn.wasserstein_distance(x, y, space="angles", **options), exact(x, y, space="angles", **options)
        )


HARD = {
    "large": lambda: (normal(1200, 3), normal(900, 3) + 1),
    "many dimensions": lambda: (normal(400, 70), normal(400, 70)),
    "duplicates": lambda: (normal(700, 2).round(), normal(700, 2).round()),
    "all distances equal": lambda: (torch.eye(200).double()[:100].repeat(3, 1), torch.eye(200).double()[100:]),
    "collinear": lambda: (normal(500, 1) * torch.ones(2), (normal(500, 1) + 5) * torch.ones(2)),
    "far clusters": lambda: tuple(normal(400, 2) + 1e6 * (torch.arange(400)[:, None] % 2) for _ in range(2)),
    "lopsided": lambda: (normal(3, 2), normal(3000, 2)),
    "one point": lambda: (normal(500, 2), normal(1, 2)),
}


@pytest.mark.parametrize("p", [1.0, 2.0])
@pytest.mark.parametrize("name", HARD)
def test_hard_transport_problems(name, p):
    x, y = HARD[name]()
    if name == "far clusters":  # POT loses the short distances beside the long ones, so it gets each cluster alone
        expected = (sum(exact(x[k::2], y[k::2], p=p) ** p for k in range(2)) / 2) ** (1 / p)
    else:
        expected = exact(x, y, p=p)
    assert_close(pattn.wasserstein_distance(x, y, p=p), expected, rtol=1e-9, atol=0)


def test_the_line_is_sorted():
    x, y, mass = normal(200_000), normal(150_000) ** 2, masses(200_000)
    assert pattn.wasserstein_distance(x, y, mass).item() == pytest.approx(stats.wasserstein_distance(x, y, mass), 1e-9)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_wasserstein_at_any_scale(scale):
    x, y = normal(80, 2), normal(80, 2)
    assert_close(pattn.wasserstein_distance(scale * x, scale * y, p=8) / scale, exact(x, y, p=8))


@pytest.mark.parametrize("width", [1, 2])
def test_masses_of_zero_and_of_mixed_precision(width):
    x, y, fifths = normal(5, width), normal(5, width), torch.full((5,), 0.2, dtype=torch.float64)
    assert_close(pattn.wasserstein_distance(x, y, fifths.float(), fifths), exact(x, y))
    given = {"x": x, "y": y, "x_mass": masses(5) * torch.tensor([1, 0, 1, 1, 0]), "y_mass": masses(5)}
    nearly = given | {"x_mass": given["x_mass"] + 1e-11}
    assert_close(evaluate(pattn.wasserstein_distance, given), evaluate(exact, nearly))


@BACK_ENDS
@pytest.mark.parametrize("name", ["wasserstein_distance", "mmd"])
@pytest.mark.parametrize("count", [1, 300])
def test_a_sample_against_itself(ops, name, count):
    for x in (torch.randn(count, 3), torch.ones(count, 3)):
        found = evaluate(getattr(ops, name), {"x": x, "y": x.clone()})
        assert found["result"] == 0 and (found["x"] == 0).all()


def dense_mmd(x, y, x_mass, y_mass, kernel, bandwidth, unbiased):
    def mean(x, a, y, b, skip):
        pairs = a[:, None] * b * (1 - skip * torch.eye(len(x), len(y)))
        distances = torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")
        return (pairs * KERNELS[kernel](distances, bandwidth)).sum() / pairs.sum()

    within = mean(x, x_mass, x, x_mass, unbiased) + mean(y, y_mass, y, y_mass, unbiased)
    return within - 2 * mean(x, x_mass, y, y_mass, False)


@BACK_ENDS
@pytest.mark.parametrize("unbiased", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_mmd_and_its_gradients(ops, kernel, unbiased):
    given = {"x": normal(601, 5), "y": normal(70, 5) + 0.5, "x_mass": masses(601), "y_mass": masses(70)}
    given |= {"kernel": kernel, "bandwidth": 1.7, "unbiased": unbiased}
    assert_close(evaluate(ops.mmd_squared, given), evaluate(dense_mmd, given), rtol=1e-9, atol=1e-12)


def test_the_energy_kernel_matches_scipy():
    x, y = normal(3000), normal(2000) * 2
    assert pattn.mmd(x, y, kernel="energy").item() == pytest.approx(stats.energy_distance(x, y))


@BACK_ENDS
def test_the_unbiased_estimate_can_be_negative(ops):
    x = torch.tensor([[0.0], [1.0]])
    assert ops.mmd_squared(x, x, bandwidth=1.0).item() == pytest.approx(-0.393469, abs=1e-6)
    assert ops.mmd(x, x, bandwidth=1.0) == 0


@BACK_ENDS
def test_the_median_bandwidth(ops):
    x, y = normal(60, 2), normal(45, 2) * 2
    assert_close(ops.mmd(x, y), ops.mmd(x, y, bandwidth=np.median(spatial.distance.pdist(torch.cat([x, y])))))
    mostly_equal = torch.cat([torch.zeros(50, 1), torch.full((2, 1), 3.0)])
    assert_close(ops.mmd(mostly_equal, torch.zeros(9, 1)), ops.mmd(mostly_equal, torch.zeros(9, 1), bandwidth=3.0))
    assert_close(ops.mmd(torch.cat([x, 1e3 * x]), y, (torch.arange(120) < 60).double()), ops.mmd(x, y))


def test_the_median_bandwidth_of_many_points():
    x, y = normal(2000, 2) * torch.tensor([[1.0], [3.0]]).repeat(1000, 1), normal(1000, 2)
    median = np.median(spatial.distance.pdist(torch.cat([x, y])))
    assert pattn.mmd(x, y).item() == pytest.approx(pattn.mmd(x, y, bandwidth=median).item(), rel=0.05)


@BACK_ENDS
def test_float32_far_from_the_origin(ops):
    x, y, shift = (normal(500, 2) * 20).round(), (normal(500, 2) * 30).round(), torch.tensor([5e5, 5.4e6])
    far = (x.float() + shift, y.float() + shift)
    assert_close(ops.mmd(*far, bandwidth=9.0), pattn.mmd(x, y, bandwidth=9.0).float())
    assert_close(ops.wasserstein_distance(*far), exact(x, y).float())
    assert_close(ops.ksd(far[0], -x.float() / 400, bandwidth=9.0), pattn.ksd(x, -x / 400, bandwidth=9.0).float())


def test_long_sums_in_float32():
    x, y = torch.randn(6000, 3), torch.randn(6000, 3)
    assert_close(pattn.mmd(x, y, bandwidth=2.0), pattn.mmd(x.double(), y, bandwidth=2.0).float(), rtol=1e-4, atol=0)


@BACK_ENDS
def test_ksd_matches_stein_thinning(ops):
    table = torch.tensor(np.loadtxt(Path(__file__).parent / "data/stein_gmm.csv", delimiter=",", skiprows=1))
    assert ops.ksd(table[:, :2], table[:, 2:]).item() == pytest.approx(0.6814885958, abs=1e-10)


@BACK_ENDS
@pytest.mark.parametrize("kernel", ["gaussian", "imq"])
def test_ksd_is_equation_c1(ops, kernel):
    def k(x, y):
        squared = (x - y).square().sum()
        return torch.exp(-squared / (2 * 0.8**2)) if kernel == "gaussian" else (0.8**2 + squared) ** -0.5

    def stein(x, s, y, t):
        by_x, by_y = torch.func.grad(k, (0, 1))(x, y)
        return s @ t * k(x, y) + s @ by_y + t @ by_x + torch.func.jacrev(torch.func.grad(k), 1)(x, y).trace()

    def dense(x, score, mass):
        terms = torch.vmap(torch.vmap(stein, (None, None, 0, 0)), (0, 0, None, None))(x, score, x, score)
        return (mass @ terms @ mass).sqrt() / mass.sum()

    given = {"x": normal(75, 3), "score": normal(75, 3), "mass": masses(75)}
    assert_close(evaluate(ops.ksd, given | {"kernel": kernel, "bandwidth": 0.8}), evaluate(dense, given))


def test_memory_is_linear():
    """Each call would take over 500 MB with its matrix of pairs."""
    code = """if True:
        import resource, pattn, torch
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x, y = torch.randn(700, 79, requires_grad=True), torch.randn(12_000, 79)
        pattn.mmd(x[:9], y[:9]).backward()
        before = peak()
        pattn.mmd(x, y).backward()
        pattn.ksd(y[:, :3].requires_grad_(), -y[:, :3]).backward()
        pattn.wasserstein_distance(y[:, :2].requires_grad_(), y[:, 2:4]).backward()
        print((peak() - before) / 1024)"""
    assert float(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout) < 150


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mmd", {"y": torch.zeros(4, 3)}, r"`y` expected shape \[4, 2\], got \[4, 3\]"),
        ("mmd", {"x": torch.zeros(0, 2)}, "`x` expected at least one point"),
        ("mmd", {"x": torch.tensor([[0, 0], [0, math.nan]])}, r"`x\[1\]` expected finite numbers"),
        ("mmd", {"kernel": "rbf"}, "`kernel` expected one of gaussian, imq, laplace, energy"),
        ("mmd", {"bandwidth": 0.0}, "`bandwidth` expected a positive number"),
        ("mmd", {"bandwidth": 1e-30}, "expected squared distances within the range"),
        ("mmd_squared", {"x": torch.zeros(1, 2)}, "`x` expected at least 2 points"),
        ("mmd_squared", {"x_mass": torch.tensor([0, 1.0, 0])}, "`x_mass` expected mass on at least 2 points"),
        ("wasserstein_distance", {"x_mass": torch.tensor([1, -1.0, 1])}, r"`x_mass\[1\]` expected a finite mass"),
        ("wasserstein_distance", {"y_mass": torch.zeros(3)}, "`y_mass` expected a positive, finite sum"),
        ("wasserstein_distance", {"y_mass": torch.ones(2)}, r"`y_mass` expected shape \[3\]"),
        ("wasserstein_distance", {"space": "sphere"}, r"`x\[0\]` expected length 1"),
        ("wasserstein_distance", {"p": 0.5}, "`p` expected 1 to 32"),
        ("ksd", {"kernel": "laplace"}, "`kernel` expected one of gaussian, imq, got"),
        ("ksd", {"score": torch.zeros(3, 1)}, r"`score` expected shape \[3, 2\]"),
    ],
)
def test_bad_arguments_name_the_cause(name, change, message):
    given = {"x": torch.ones(3, 2), "score" if name == "ksd" else "y": torch.ones(3, 2)}
    with pytest.raises(RuntimeError, match=f"^{name}: {message}"):
        getattr(pattn, name)(**given | change)
