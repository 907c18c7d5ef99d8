"""What only a real GPU can show: streams, graphs, devices and sizes."""

import json
import subprocess
from pathlib import Path

import pytest
import torch
from samples import EVERY, convert, evaluate, first, operator, tensors
from torch.testing import assert_close

import pattn

from .devices import needs_gpu
from .test_kernels import FUSED, WITH_KERNELS

pytestmark = needs_gpu
LABELS = [*WITH_KERNELS, *(f"{name}/{score}" for name in FUSED for score in ("dot", "distance"))]
STEADY = [label for label in LABELS if "sample" not in label and "pairs" not in label]


def sample(label, device="cuda"):
    return convert(EVERY[label]("sphere:3", batch=(300,), count=500), lambda tensor: tensor.to(device, torch.float32))


def step(label, given):
    """Both passes, with nothing that a graph cannot capture."""
    leaves = convert(given, lambda tensor: tensor.detach().requires_grad_())
    out = first(operator(label)(**leaves))
    return out.detach(), *torch.autograd.grad(out.sin().sum(), list(tensors(leaves).values()))


@pytest.mark.parametrize("label", LABELS)
def test_never_waits_for_the_device(label):
    given = sample(label)
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = step(label, given)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(value.isfinite().all() for value in found)


@pytest.mark.parametrize("label", STEADY)
def test_replays_from_a_graph_on_its_own_stream(label):
    given, later, graph, stream = sample(label), sample(label), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(label, given)
    with torch.cuda.graph(graph, stream=stream):
        found = step(label, given)
    for name, value in tensors(given).items():
        value.copy_(later[name])
    graph.replay()
    assert_close(found, step(label, later))


@pytest.mark.parametrize("label", LABELS)
def test_deterministic_when_asked(label):
    given = sample(label)
    torch.use_deterministic_algorithms(True)
    try:
        assert_close(evaluate(operator(label), given), evaluate(operator(label), given), rtol=0, atol=0)
    finally:
        torch.use_deterministic_algorithms(False)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="no second GPU")
@pytest.mark.parametrize("label", STEADY)
def test_another_device_than_the_current(label):
    given = sample(label)
    assert_close(step(label, convert(given, lambda x: x.to("cuda:1"))), step(label, given), check_device=False)
    assert torch.cuda.current_device() == 0


def test_more_than_two_to_the_31_logits():
    rows, count = 2**15 + 1, 2**16
    logits = torch.randn(rows, count, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    particles, target = torch.randn(count, 3, device="cuda"), torch.randn(rows, 3, device="cuda")
    loss = pattn.wasserstein(logits, particles, target)
    last = logits[-3:].detach().requires_grad_()
    expected = torch.ops.pattn_reference.wasserstein(last, particles, target[-3:])
    assert_close(loss[-3:], expected)
    gradients = torch.autograd.grad(loss.sum(), logits)[0][-3:], torch.autograd.grad(expected.sum(), last)[0]
    assert_close(*gradients, rtol=2e-2, atol=1e-8)


def test_the_binary_trains(pattn_cli, tmp_path):
    wind, model = Path(__file__).parents[2] / "examples/wind", tmp_path / "model.safetensors"
    options = ["--target", "wind_dir_deg", "--space", "angles", "--unit", "deg", "--device", "cuda", "--out", model]
    subprocess.run([pattn_cli, "fit", wind / "train.csv", *options], check=True)
    scores = json.loads(subprocess.check_output([pattn_cli, "eval", model, wind / "test.csv", "--json"]))
    assert scores["mean_distance"] < scores["baseline_mean_distance"]
