"""Every operator behaves as a built-in one does."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from samples import EVERY, RANDOM, convert, evaluate, first, operator, tensors
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import pattn

LABELS = [label for label in EVERY if not label.endswith("/dot") and not label[-1].isdigit()]
scripting = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")


def sample(label, **options):
    return EVERY[label]("sphere:3", **{"layout": "shared weights"} | options)


def positional(label, given):
    """The operator as a function of its tensors alone, and those."""
    names = list(tensors(given))
    constants = {name: value for name, value in given.items() if name not in names}

    def call(*values):
        return first(operator(label)(**constants, **dict(zip(names, values, strict=True))))

    return call, [given[name] for name in names]


def test_every_operator_has_samples():
    names = {name[7:] for name in torch._C._dispatch_get_all_op_names() if name.startswith("pattn::")}
    assert {name for name in names if not name.removeprefix("fused_").startswith("_")} == {
        label.split("/")[0] for label in EVERY
    }


@pytest.mark.parametrize("label", LABELS)
def test_opcheck(label):
    given = convert(sample(label), torch.Tensor.requires_grad_)
    results = torch.library.opcheck(operator(label, torch.ops.pattn).default, (), given)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("label", LABELS)
def test_compiles_with_dynamic_shapes(label):
    torch.compiler.reset()
    compiled = torch.compile(operator(label), fullgraph=True, dynamic=True, backend="aot_eager")
    # The transport plan has n + m rows, which a plan cannot say of symbolic sizes.
    again = "default" if label == "wasserstein_distance" else "fail_on_recompile"
    for options, stance in [
        ({"batch": (5,), "count": 19}, "default"),
        ({"batch": (8,), "count": 23}, again),
    ]:
        given = sample(label, **options)
        with torch.compiler.set_stance(stance):
            assert_close(evaluate(compiled, given), evaluate(operator(label), given))


def test_compiles_with_inductor():
    def step(logits, particles, target, **rest):
        loss = pattn.energy_score(2 * logits, particles, target, **rest)
        return loss + pattn.distance(pattn.frechet_mean(logits, particles, **rest), target, "sphere")

    given = sample("energy_score")
    assert_close(evaluate(torch.compile(step, fullgraph=True), given), evaluate(step, given))


@pytest.mark.parametrize("label", LABELS)
def test_exports(label):
    call, values = positional(label, sample(label))
    module = type("Module", (torch.nn.Module,), {"forward": lambda self, *values: call(*values)})()
    exported = torch.export.export(module, tuple(values)).module()
    assert_close(*(evaluate(lambda x, f=f: f(x, *values[1:]), {"x": values[0]}) for f in (exported, call)))


@scripting
@pytest.mark.parametrize("label", LABELS)
def test_scripts(label):
    given = sample(label)
    assert_close(evaluate(torch.jit.script(operator(label)), given), evaluate(operator(label), given))


class Head(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(2, 8)
        self.register_buffer("particles", torch.randn(8, 1))

    def forward(self, x):
        return pattn.frechet_mean(self.linear(x), self.particles, space="angles")


@scripting
def test_a_scripted_module_loads_in_a_new_process(tmp_path):
    head, x = Head(), torch.randn(4, 2)
    torch.jit.script(head).save(tmp_path / "head.pt")
    torch.save(x, tmp_path / "x.pt")
    code = "import pattn, torch; torch.save(torch.jit.load('head.pt')(torch.load('x.pt')), 'y.pt')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_close(torch.load(tmp_path / "y.pt"), head(x))


@pytest.mark.parametrize("label", LABELS)
def test_modes(label):
    given = convert(sample(label), torch.Tensor.float)
    expected = evaluate(operator(label), given)
    with torch.autocast("cpu"):
        assert_close(evaluate(operator(label), given), expected, rtol=0, atol=0)
    assert_close(evaluate(lambda **given: checkpoint(operator(label), use_reentrant=False, **given), given), expected)
    with torch.inference_mode():
        torch.manual_seed(1)
        assert_close(operator(label)(**convert(given, torch.clone)), expected["result"])
    meta = first(operator(label)(**convert(given, lambda tensor: tensor.to("meta"))))
    assert (meta.shape, meta.dtype) == (first(expected["result"]).shape, torch.float32)


@pytest.mark.parametrize("label", [label for label in LABELS if label not in RANDOM])
def test_vmap_and_grad(label):
    call, values = positional(label, sample(label))
    members = [values, positional(label, sample(label))[1]]
    gradients = torch.func.grad(lambda *values: call(*values).sin().sum(), tuple(range(len(values))))
    leaves = [value.clone().requires_grad_() for value in values]
    assert_close(gradients(*values), torch.autograd.grad(call(*leaves).sin().sum(), leaves))
    for function in [call, gradients, torch.func.grad(lambda *values: call(*values).sin().sum())]:
        for mapped in [[0], [1], range(len(values))]:
            rows = [[member[i] if i in mapped else value for i, value in enumerate(values)] for member in members]
            stacked = [
                torch.stack(both, -1) if i in mapped else both[0] for i, both in enumerate(zip(*rows, strict=True))
            ]
            found = torch.vmap(function, tuple(-1 if i in mapped else None for i in range(len(values))))(*stacked)
            for i, row in enumerate(rows):
                assert_close(tuple(x[i] for x in found) if isinstance(found, tuple) else found[i], function(*row))


def test_vmap_draws_as_asked():
    logits, particles = torch.zeros(2, 100), torch.arange(100.0)[:, None]
    same, different = (
        torch.vmap(lambda row: pattn.sample(row, particles, 9), randomness=randomness)(logits)
        for randomness in ("same", "different")
    )
    assert same[0].equal(same[1]) and not different[0].equal(different[1])


@pytest.mark.parametrize("label", LABELS)
def test_other_derivatives_raise(label):
    call, values = positional(label, sample(label))
    x = values[0].clone().requires_grad_()
    (gradient,) = torch.autograd.grad(call(x, *values[1:]).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivatives"):
        gradient.square().sum().backward()
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(lambda x: call(x, *values[1:]), (values[0],), (values[0],))


@pytest.mark.parametrize("label", LABELS)
def test_bad_arguments_name_themselves(label):
    given, name = sample(label), label.split("/")[0]
    for argument, value in tensors(given).items():
        with pytest.raises(RuntimeError, match=f"^{name}: `{argument}` expected a floating-point tensor, got int64"):
            operator(label)(**given | {argument: value.long()})
        with pytest.raises(RuntimeError, match=f"^{name}: `\\w+` expected device"):
            operator(label)(**given | {argument: value.to("meta")})
        with pytest.raises(RuntimeError, match=f"^{name}: `\\w+` expected"):
            operator(label)(**given | {argument: value.sum()})


def test_threads_agree():
    givens = {label: sample(label, batch=(64,), count=200) for label in LABELS if label not in RANDOM}

    def run(label):
        return evaluate(operator(label), givens[label])

    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = [run(label) for label in givens]
        torch.set_num_threads(3)
        with ThreadPoolExecutor(4) as pool:
            assert_close(list(pool.map(run, givens)), expected)
    finally:
        torch.set_num_threads(before)


def test_forked_workers():
    given = sample("energy_score", batch=(256,), count=300)
    expected = pattn.energy_score(**given)
    loader = torch.utils.data.DataLoader(
        [0, 1],
        num_workers=2,
        collate_fn=lambda _: pattn.energy_score(**given),
        multiprocessing_context="fork",
        timeout=60,
    )
    assert_close(list(loader), [expected, expected])
