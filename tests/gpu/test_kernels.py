"""The CUDA kernels against the formulas, on the emulator and on a GPU.

Each new space, type or layout compiles programs, so these tests share a few. `pytest --emulate` runs the rest.
"""

import math

import pytest
import torch
from samples import EVERY, OPERATORS, convert, evaluate, first, operator, points, reference, tensors
from torch.testing import assert_close

import pattn

from .devices import CUDA, running_on

# With `rotation`, these have every geometry.
MIXED = ["simplex:3*angles:2@2*hyperbolic:2@0.5*sphere:2*euclidean:1", "spd:2@0.5*spd_log:2"]
WITH_KERNELS = ["distance", "nearest", *(label for label, make in OPERATORS.items() if "logits" in make("rotation"))]
ON_MEASURES = [label for label in WITH_KERNELS if {"logits", "particles"} <= set(OPERATORS[label]("rotation"))]
FUSED = [f"fused_{name}" for name in ("wasserstein", "cross_entropy", "energy_score/pairs", "frechet_mean", "topk")]
EXACT = {"rtol": 1e-8, "atol": 1e-9}


@pytest.fixture(params=["emulator", CUDA], autouse=True)
def device(request):
    with running_on(request.param) as launches:
        yield request.param
    assert request.param == "cuda" or launches, "the formula served every call"


def agree(label, given, **tolerance):
    assert_close(evaluate(operator(label), given), reference(label, given), **tolerance or EXACT)


@pytest.mark.parametrize("layout", ["shared", "own"])
@pytest.mark.parametrize("label", WITH_KERNELS)
def test_values_and_gradients(label, layout):
    agree(label, OPERATORS[label]("rotation", layout=layout))


@pytest.mark.parametrize("label", ["wasserstein", "energy_score", "frechet_median", "distance"])
@pytest.mark.parametrize("space", MIXED)
def test_every_geometry(space, label):
    agree(label, OPERATORS[label](space))


@pytest.mark.parametrize("layout", ["shared weights", "own weights"])
@pytest.mark.parametrize("label", ["p_attention", "wasserstein", "cross_entropy", "frechet_mean"])
def test_weights(label, layout):
    given = OPERATORS[label]("simplex:4", layout=layout)
    agree(label, given)
    given["weights"][2] *= 2
    found = evaluate(operator(label), given)
    assert found.pop("result").isnan().all() and not any(gradient.any() for gradient in found.values())


@pytest.mark.parametrize("label", WITH_KERNELS)
def test_float32(label):
    given = OPERATORS[label]("sphere:3")
    found, expected = evaluate(operator(label), convert(given, torch.Tensor.float)), reference(label, given)
    assert_close(found["result"], expected["result"], rtol=1e-5, atol=1e-5, check_dtype=False)
    assert_close(found, expected, rtol=2e-3, atol=2e-4, check_dtype=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("label", ["wasserstein", "fused_wasserstein/dot"])
def test_half_precision(label, dtype):
    given = convert(EVERY[label]("sphere:3"), torch.Tensor.float)
    given |= {name: given[name].to(dtype) for name in ("logits", "query", "keys", "bias") if name in given}
    assert_close(operator(label)(**given), reference(label, given)["result"], rtol=1e-5, atol=1e-5)
    agree(label, given, rtol=2e-2, atol=1e-3)


# Lone threads, parts of a warp, a warp, several warps, and rows split over blocks.
@pytest.mark.parametrize(("rows", "count"), [(131, 1), (37, 9), (11, 100), (5, 250), (3, 700), (1, 2049), (2, 17_001)])
@pytest.mark.parametrize("label", [label for label in WITH_KERNELS if label not in ("energy_score", "medoid")])
def test_teams_and_masks(label, rows, count):
    count = min(count, 2100) if "frechet" in label else count  # their formula is slow
    given = OPERATORS[label]("rotation", batch=(rows,), count=count, spread=0.1)
    if "logits" in given:
        given["logits"] = 5 * given["logits"] + 1e4
        given["logits"][:, : count * 2 // 3] = -torch.inf
    agree(label, given, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("score", ["dot", "distance"])
@pytest.mark.parametrize("name", FUSED)
def test_fused_head(name, score):
    agree(f"{name}/{score}", EVERY[f"{name}/{score}"]("rotation", batch=(3, 2)))


@pytest.mark.parametrize(
    ("label", "layout"),
    [("fused_wasserstein/distance", "own"), ("fused_cross_entropy/dot", "shared"), ("energy_score", "shared")]
    + [(label, "shared") for label in ("fused_energy_score/pairs/dot", "fused_topk/dot", "medoid", "sample")],
)
def test_many_tiles(label, layout, device):
    """The emulator's tiles are small. On a GPU, pairs also take several panels only from 4,200 particles."""
    rows, count = (150, 1100) if device == "emulator" else (4500, 4400)
    agree(label, EVERY[label]("rotation", batch=(rows,), count=count, layout=layout))


def test_the_least_float_is_a_mask_too():
    given = convert(OPERATORS["cross_entropy/0"]("sphere:3", count=300), torch.Tensor.float)
    given["logits"][:, :200] = torch.finfo().min
    given["target"] = given["particles"][-5:]
    agree("cross_entropy/0", given, rtol=1e-5, atol=1e-5)


def test_keys_that_nearly_equal_a_query():
    given = EVERY["fused_wasserstein/distance"]("rotation")
    given["keys"][:3] = given["query"][:3] + torch.tensor([[0], [1e-6], [1e-2]])
    agree("fused_wasserstein/distance", given)


@pytest.mark.parametrize("fault", ["no mass", "NaN", "infinity", "particle", "target"])
@pytest.mark.parametrize("label", ON_MEASURES)
def test_an_invalid_row_spoils_only_itself(label, fault):
    given = OPERATORS[label]("rotation", layout="own" if fault == "particle" else "shared")
    if fault in ("particle", "target"):
        given.get(fault, given["particles"])[3, 2] = 2
    elif fault == "no mass":
        given["logits"][3] = -math.inf
    else:
        given["logits"][3, -1] = float(fault)
    found = evaluate(operator(label), given)
    assert first(found["result"])[3].isnan().all() and not found["logits"][3].any()
    assert_close(found, reference(label, given), equal_nan=True, **EXACT)


@pytest.mark.parametrize("label", ["distance", "nearest"])
def test_an_invalid_point_spoils_only_its_distances(label):
    given = OPERATORS[label]("rotation")
    next(iter(tensors(given).values()))[3] = 2
    found, expected = evaluate(operator(label), given), reference(label, given)
    found["result"], expected["result"] = first(found["result"]), first(expected["result"])
    assert found["result"][3].isnan().all()
    assert_close(found, expected, equal_nan=True, **EXACT)


@pytest.mark.parametrize("label", ["energy_score", "fused_cross_entropy/distance"])
def test_each_gradient_alone(label):
    given = EVERY[label]("rotation")
    expected = reference(label, given)
    for name, value in tensors(given).items():
        found = evaluate(lambda x, name=name: operator(label)(**given | {name: x}), {"x": value})
        assert_close(found["x"], expected[name], **EXACT)


@pytest.mark.parametrize("count", [5, 700, 9000])
def test_ties_come_in_order(count):
    logits, particles = torch.randint(3, (1, count)).double(), points("rotation", count)
    logits[:, 2:4] = -torch.inf
    for k in {1, min(count, 40), min(count, 300)}:
        order = logits.argsort(descending=True, stable=True)[:, :k]
        assert pattn.topk(logits, particles, k, space="rotation")[0].equal(particles[order])


@pytest.mark.parametrize(("centre", "power"), [(pattn.frechet_mean, 2), (pattn.frechet_median, 1)])
def test_spread_measures_reach_the_best_minimum(centre, power):
    logits, particles, grid = torch.randn(6, 20).double(), *points("rotation", 620, spread=100.0).split([20, 600])
    candidates = torch.cat([centre(logits, particles, space="rotation"), particles, grid])
    distances = torch.ops.pattn_reference.distance(candidates[:, None], particles, "rotation")
    costs = distances**power @ logits.softmax(-1).T
    assert (costs.diagonal() <= costs.amin(0) + 1e-12).all()
