"""NVRTC compiles every kernel, which needs no GPU. The emulator finds out which programs a call has."""

import functools
import re
from pathlib import Path

import pytest
import torch
from samples import EVERY, convert, evaluate, operator

from .emulator import compile_for_gpu, emulated
from .test_kernels import MIXED, WITH_KERNELS

# Each label with a space, a layout, the type to compute in, and that of the logits.
CALLS = [
    *((label, "sphere:3", "shared", torch.float32, torch.float32) for label in WITH_KERNELS),
    ("fused_wasserstein/distance", "rotation", "shared", torch.float64, torch.float64),
    ("fused_wasserstein/dot", "sphere:3", "shared", torch.float32, torch.bfloat16),
    ("wasserstein", "sphere:3", "shared", torch.float32, torch.float16),
    ("wasserstein", "simplex:4", "shared weights", torch.float64, torch.float64),
    *(("distance", space, "shared", torch.float64, torch.float64) for space in MIXED),
]


def programs(label, space, layout, dtype, logits):
    given = convert(EVERY[label](space, layout=layout), lambda tensor: tensor.to(dtype))
    given |= {name: given[name].to(logits) for name in ("logits", "query", "keys") if name in given}
    with emulated() as launches:
        evaluate(operator(label), given)
    return {text for text, _ in launches}


compiled = functools.cache(compile_for_gpu)


@pytest.mark.skipif(not torch.version.cuda, reason="this PyTorch has no NVRTC")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: "-".join(map(str, call)))
def test_compiles_for_ampere_and_hopper(call):
    for text in programs(*call):
        for architecture in (80, 90):
            code = compiled(text, architecture)
            assert code.startswith(b"\x7fELF"), code.decode()


def test_the_calls_cover_every_file():
    texts = "".join(text for call in CALLS for text in programs(*call))
    root = Path(__file__).parents[2]
    used = {(root / owner).parent / name for owner, name in re.findall(r'#line 1 "(.*): (.*)"', texts)}
    assert used == set(root.glob("src/**/*.cu"))
