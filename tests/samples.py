"""Sample inputs for every operator. A new operator joins the shared tests by one line of `OPERATORS`."""

import math

import torch

import pattn

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]

# Each space with the size of its points. Sizes 2 and 3 have kernels of their own.
SPACES = [
    "euclidean:1",
    "euclidean:3",
    "euclidean:13",
    "simplex:4",
    "sphere:2",
    "sphere:3",
    "sphere:5",
    "angles:1",
    "angles:2",
    "rotation",
    "spd:3",
    "spd_log:3",
    "hyperbolic:3",
    "rotation*euclidean:3@0.5",
    "angles:1@2*spd:2*hyperbolic:2",
]


def points(space, *shape, spread=0.3):
    """Random float64 points around one point of `space`, which must give its sizes."""
    if "*" in space:
        parts = [points(factor, *shape, spread=spread) for factor in space.split("*")]
        return torch.cat([part.flatten(len(shape)) for part in parts], -1)
    name, _, size = space.split("@")[0].partition(":")
    size = int(size or 4)
    noise = spread * torch.randn(*shape, size, dtype=torch.float64)
    if name.startswith("spd"):
        noise = spread * torch.randn(*shape, size, size, dtype=torch.float64)
        return torch.linalg.matrix_exp((noise + noise.mT) / 2)
    if name in ("sphere", "rotation"):
        unit = torch.nn.functional.normalize(noise + 1 / math.sqrt(size), dim=-1)
        return unit * torch.randn(*shape, 1).sign() if name == "rotation" else unit
    if name == "hyperbolic":
        return (noise + 0.2) / (1 + (noise + 0.2).norm(dim=-1, keepdim=True))
    return {"euclidean": noise + 1, "simplex": noise.softmax(-1), "angles": 2 * noise + 3}[name]


def measure(*names, **constants):
    """Makes the arguments of an operator on a measure that also takes the tensors `names`."""

    def make(space, batch=(5,), count=19, layout="shared", spread=0.3):
        atoms = (count, 3) if "weights" in layout and "weights" in names else (count,)
        given = {"logits": torch.randn(*batch, count, dtype=torch.float64)}
        if "particles" in names:
            given["particles"] = points(space, *(batch if "own" in layout else ()), *atoms, spread=spread)
            given["space"] = space
        if "target" in names:
            given["target"] = points(space, *batch, spread=spread)
        if len(atoms) == 2:
            given["weights"] = torch.randn(atoms, dtype=torch.float64).softmax(-1)
        return given | {name: min(value, count) if name == "k" else value for name, value in constants.items()}

    return make


def fused(make, score):
    def make_fused(*arguments, **options):
        given = make(*arguments, **options)
        *batch, count = given.pop("logits").shape
        query, keys, bias = (torch.randn(size, dtype=torch.float64) / 2 for size in [(*batch, 6), (count, 6), count])
        return given | {"query": query, "keys": keys, "bias": bias, "score": score}

    return make_fused


def two_arrays(space, batch=(5,), count=19, layout="shared", spread=0.3):
    a, b = ((*batch, count), (*batch, count)) if "own" in layout else ((*batch, 1), (count,))
    return {"a": points(space, *a, spread=spread), "b": points(space, *b, spread=spread), "space": space}


def search(space, batch=(5,), count=19, layout="shared", spread=0.3):
    particles = points(space, *(batch if "own" in layout else ()), count, spread=spread)
    return {"points": points(space, *batch, spread=spread), "particles": particles, "k": min(3, count), "space": space}


def two_samples(anywhere=False, **constants):
    """Makes the arguments of a discrepancy. Unless it works `anywhere`, the points count as plain vectors."""

    def make(space, batch=(5,), count=19, layout="shared", spread=0.3):
        sizes = {"x": count + 1, "y": math.prod(batch) + 2}
        given = {name: points(space, size, spread=spread) for name, size in sizes.items()}
        given = given | {"space": space} if anywhere else convert(given, lambda sample: sample.flatten(1))
        if "weights" in layout:
            given |= {f"{name}_mass": torch.rand(size, dtype=torch.float64) + 0.1 for name, size in sizes.items()}
        return given | constants

    return make


def scored(**constants):
    def make(*arguments, **options):
        given = two_samples()(*arguments, **options)
        mass = {"mass": given["x_mass"]} if "x_mass" in given else {}
        return {"x": given["x"], "score": torch.randn_like(given["x"])} | mass | constants

    return make


LOSS = ("particles", "target", "weights")
READ_OUT = ("particles", "weights")

# A label, which is the operator's name up to any `/`, and what makes its arguments.
OPERATORS = {
    "p_attention": measure("weights"),
    "attention": measure(*READ_OUT),
    "wasserstein": measure(*LOSS),
    "wasserstein/2": measure(*LOSS, p=2.0),
    "wasserstein/3.5": measure(*LOSS, p=3.5),
    "energy_score": measure(*LOSS),
    "energy_score/pairs": measure(*LOSS, pairs=4),
    "cross_entropy": measure(*LOSS, bandwidth=0.4),
    "cross_entropy/0": measure(*LOSS, bandwidth=0.0),
    "brier_score": measure("particles", "target"),
    "frechet_mean": measure(*READ_OUT),
    "frechet_median": measure(*READ_OUT),
    "medoid": measure(*READ_OUT),
    "mode": measure(*READ_OUT),
    "topk": measure(*READ_OUT, k=3),
    "sample": measure(*READ_OUT, count=4),
    "distance": two_arrays,
    "nearest": search,
    "wasserstein_distance": two_samples(anywhere=True, p=1.5),
    "mmd": two_samples(bandwidth=0.7),
    "mmd_squared": two_samples(kernel="imq", bandwidth=0.7),
    "ksd": scored(bandwidth=0.7),
}
FUSED = {
    f"fused_{label}/{score}": fused(make, score)
    for label, make in OPERATORS.items()
    for score in ("dot", "distance")
    if hasattr(pattn, "fused_" + label.split("/")[0])
}
EVERY = OPERATORS | FUSED
RANDOM = [label for label in EVERY if "sample" in label or "pairs" in label]


def operator(label, namespace=pattn):
    return getattr(namespace, label.split("/")[0])


def tensors(given):
    return {name: value for name, value in given.items() if isinstance(value, torch.Tensor)}


def convert(given, change):
    return given | {name: change(value) for name, value in tensors(given).items()}


def first(result):
    return result[0] if isinstance(result, tuple) else result


def evaluate(function, given):
    """The results and the gradient for each tensor, under a fixed seed and a different weight for each output."""
    given = convert(given, lambda tensor: tensor.detach().requires_grad_())
    torch.manual_seed(1)
    result = function(**given)
    out = first(result)
    upstream = torch.arange(out.numel(), dtype=out.dtype, device=out.device).cos().view(out.shape)
    gradients = torch.autograd.grad(out, list(tensors(given).values()), upstream)
    return {"result": result, **dict(zip(tensors(given), gradients, strict=True))}


def reference(label, given):
    return evaluate(operator(label, torch.ops.pattn_reference), given)
