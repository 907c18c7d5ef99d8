"""Transport maps and their networks. Masses are counted here, by the formula, on samples that the fit never saw."""

import copy
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import ot
import pytest
import safetensors.torch
import torch
from samples import DEVICES
from scipy import stats
from torch.testing import assert_close

from pattn import Transport, sets

ROOT = Path(__file__).parents[1]


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64)


def scores(transport, x):
    return x.double() @ (transport.points.double() - transport.points[0]).T + transport.bias_


def misplaced(transport, x):
    """The total variation, with the noise of these samples in it."""
    cells = torch.cat([scores(transport, part).argmax(1) for part in x.split(2000)])
    return (cells.bincount(minlength=len(transport.points)) / len(x) - transport.mass_).abs().sum().item() / 2


SHAPES = {
    "normal": lambda: normal(64, 2),
    "many dimensions": lambda: normal(64, 20),
    "line": lambda: normal(64, 1),
    "tiny": lambda: normal(64, 2) * 1e-30,
    "map coordinates": lambda: normal(64, 2) * 30 + 5e6,
    "tight clusters": lambda: normal(4, 2).repeat(16, 1) + 1e-4 * normal(64, 2),
    "twins": lambda: normal(32, 3).repeat(2, 1) + 1e-8 * normal(64, 3),
    "collinear": lambda: normal(64, 1) * torch.tensor([1.0, 2.0]),
    "an outlier": lambda: torch.cat([normal(63, 2), 1e5 * normal(1, 2)]),
    "two": lambda: normal(2, 2),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", SHAPES)
def test_cells_have_their_masses(name, weighted):
    points = SHAPES[name]()
    mass = torch.rand(len(points)) ** 6 if weighted else torch.ones(len(points))
    transport = Transport(points, mass).fit()
    x = normal(300_000, points.shape[1])
    assert_close(transport.mass_, mass.double() / mass.double().sum())
    assert transport.converged_ and transport.error_ <= 0.01
    assert misplaced(transport, x) < 0.014  # 1% and the 0.6% noise of these samples
    assert (transport.assign(x[:5000]) == scores(transport, x[:5000]).argmax(1)).double().mean() > 0.998


@pytest.mark.parametrize("unevenness", [0, 4])
def test_a_thousand_points(unevenness):
    transport = Transport(torch.randn(1024, 2), torch.rand(1024) ** unevenness).fit()
    counts = transport.assign(torch.randn(8_000_000, 2)).bincount(minlength=1024)
    assert (counts / 8e6 - transport.mass_).abs().sum() / 2 < math.hypot(0.01, 0.4 * math.sqrt(1024 / 8e6))


@pytest.mark.parametrize("device", DEVICES)
def test_the_formulas_for_other_devices(device):
    transport = Transport(torch.randn(30, 3, device=device)).fit(0.02, _reference=True)
    assert transport.sample(5).device.type == device and transport.assign(torch.zeros(0, 3, device=device)).shape == (
        0,
    )
    assert misplaced(transport.to("cpu"), normal(200_000, 3)) < 0.025


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("kind", ["uniform", "function", "distribution", "set"])
def test_sources(kind, width):
    low, high = torch.full((width,), 1e6).double(), torch.full((width,), 1e6 + 2).double()
    source, draw = {
        "uniform": ("uniform", lambda count: torch.rand(count, width)),
        "function": (lambda count: np.exp(normal(count, width).numpy()), lambda count: normal(count, width).exp()),
        "distribution": (torch.distributions.Uniform(low, high), lambda count: low + 2 * torch.rand(count, width)),
        "set": (sets.Box(low, high), lambda count: low + 2 * torch.rand(count, width)),
    }[kind]
    transport = Transport(normal(20, width), source=source).fit()
    assert misplaced(transport, draw(200_000)) < 0.013
    assert (transport.sample(20_000).unique(dim=0, return_counts=True)[1] / 1000 - 1).abs().max() < 0.25


def test_the_map_is_optimal():
    transport, x = Transport(normal(12, 2), torch.rand(12)).fit(), normal(1500, 2)
    cells = transport.assign(x)
    best = ot.emd2([], cells.bincount(minlength=12).numpy() / 1500, ot.dist(x.numpy(), transport.points.numpy()))
    assert (x - transport.points[cells]).square().sum(1).mean().item() == pytest.approx(best)


def test_the_line_has_quantiles_for_boundaries():
    points = normal(500)
    levels = (points.argsort().argsort()[:, None] + torch.tensor([1e-3, 1 - 1e-3]).double()) / 500
    cells = Transport(points).fit().assign(stats.norm.ppf(levels)[..., None])
    assert cells.equal(torch.arange(500)[:, None].expand(500, 2))


def test_duplicates_merge_and_zero_masses_vanish():
    points = torch.tensor([[0.0, 0], [1, 0], [0, 0], [5, 5], [1, 0], [0, 1]])
    transport = Transport(points, [0, 1, 2, 0, 1, 4]).fit()
    assert transport.mass_.tolist() == [0, 0.25, 0.25, 0, 0, 0.5]
    assert transport.assign(10 * torch.randn(100, 50, 2)).unique().tolist() == [1, 2, 5]
    assert Transport(torch.ones(3, 2)).fit().sample(2).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("tolerance", [0.03, 0.1])
def test_the_reported_error_is_the_true_one(tolerance):
    transport = Transport(normal(200, 4)).fit(tolerance)
    assert misplaced(transport, normal(500_000, 4)) == pytest.approx(transport.error_, abs=0.3 * tolerance)


def test_it_says_when_time_runs_out():
    with pytest.warns(UserWarning, match="stopped at the time limit .* misplaced"):
        transport = Transport(torch.randn(3000, 8)).fit(tolerance=1e-4, seconds=0.5)
    assert not transport.converged_ and transport.error_ > 1e-4


def test_seeds_repeat():
    def run():
        torch.manual_seed(3)
        transport = Transport(torch.randn(50, 2)).fit()
        return transport.bias_, transport.sample(100)

    assert_close(run(), run(), rtol=0, atol=0)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 8, 9, 33, 100])
def test_the_network_is_the_potential_and_its_gradient_the_map(count):
    # Far to one side the potential is negative, where the paper's padding with zeros would win.
    transport = Transport(normal(count, 3) + 10).fit(0.05)
    network, x = transport.network(), normal(500, 3).requires_grad_()
    assert [type(layer) for layer in network] == [torch.nn.Linear, torch.nn.ReLU] * (len(network) // 2) + [
        torch.nn.Linear
    ]
    assert len(network) // 2 == math.ceil(math.log2(count))
    assert sum(weight._nnz() for weight in network.parameters() if weight.is_sparse) <= 12 * count + 24
    potential = network(x)[:, 0]
    assert_close(potential, (x @ transport.points.T + transport.bias_).amax(1))
    assert potential.min() < 0
    assert_close(torch.autograd.grad(potential.sum(), x)[0], transport.points[transport.assign(x)])


def test_the_network_runs_without_pattn(tmp_path):
    transport, x = Transport(torch.randn(37, 2)).fit(), torch.randn(200, 2)
    torch.save((transport.network(), x.requires_grad_()), tmp_path / "network.pt")
    code = """if True:
        import sys, torch
        sys.modules["pattn"] = None
        network, x = torch.load("network.pt", weights_only=False)
        torch.save(torch.autograd.grad(network(x).sum(), x)[0], "y.pt")"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_close(torch.load(tmp_path / "y.pt"), transport.points[transport.assign(x)])


def test_maps_save_load_and_pickle(tmp_path):
    disc, path = sets.Ball([3, 3], 1), tmp_path / "map.safetensors"
    transport, x = Transport(normal(20, 2).round(), torch.rand(20), disc).fit(), disc.sample(5000)
    transport.save(path)
    for other in (Transport.load(path, disc), pickle.loads(pickle.dumps(transport)), copy.deepcopy(transport)):
        assert other.assign(x).equal(transport.assign(x)) and other.error_ == transport.error_
        assert_close(other.bias_, transport.bias_)
        assert other.sample(3).shape == (3, 2)
    with pytest.raises(ValueError, match="pass `source`"):
        Transport.load(path).sample(1)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RuntimeError, match="map.safetensors: .* damaged or cut short"):
        Transport.load(path)


def test_the_committed_map():
    """Its file and expected cells must never be rewritten. They follow from the documented format."""
    path = ROOT / "tests/data/map-v1.safetensors"
    table = torch.tensor(np.loadtxt(ROOT / "tests/data/map-v1.csv", delimiter=",", skiprows=1))
    x, cells, stored = table[:, :2], table[:, 2].long(), safetensors.torch.load_file(path)
    documented = ((x - stored["centre"]) @ stored["points"].T + stored["bias"]).masked_fill(
        stored["mass"] == 0, -math.inf
    )
    assert documented.argmax(1).equal(cells) and Transport.load(path).assign(x).equal(cells)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda y: Transport(y[:0]).fit(), r"`points` expected shape \[n, d\]"),
        (lambda y: Transport(y / 0).fit(), r"`points\[0\]` expected finite"),
        (lambda y: Transport(y, [1, 1]).fit(), r"`mass` expected shape \[3\], got \[2\]"),
        (lambda y: Transport(y, [1, -1, 1]).fit(), r"`mass\[1\]` expected a finite mass of at least 0"),
        (lambda y: Transport(y, source="gaussian"), "`source` expected 'normal'"),
        (
            lambda y: Transport(y, source=lambda count: torch.randn(count, 3)).fit(),
            "`source` expected samples of shape",
        ),
        (lambda y: Transport(y, source=lambda count: torch.ones(count, 2)).fit(), "`source` expected a spread"),
        (lambda y: Transport(y).fit(tolerance=5), "`tolerance` expected a share"),
        (lambda y: Transport(y).sample(1), "call `fit` first"),
        (lambda y: Transport(y).fit().assign(torch.zeros(4, 3)), r"`x` expected shape \[..., 2\]"),
        (lambda y: Transport(y).fit().assign([[0, 0], [0, math.nan]]), r"`x\[1\]` expected finite"),
    ],
)
def test_bad_arguments_name_the_cause(run, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        run(torch.randn(3, 2))


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples/transport" / name, *arguments]
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()


def test_the_generator_example(tmp_path):
    *_, last = example("generator.py", "--error", "0.4", "--out", tmp_path / "cells.png")
    assert float(last.split()[2].rstrip(",")) < 0.4 and (tmp_path / "cells.png").stat().st_size > 10_000


def test_the_flow_matching_example():
    _, independent, paired = example("flow_matching.py", "--steps", "200", "--trials", "1")
    assert float(paired.split()[1]) < float(independent.split()[1]) / 5
