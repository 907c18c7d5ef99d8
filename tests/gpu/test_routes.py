"""What serves a call on CUDA tensors."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from samples import EVERY, evaluate, operator, reference
from torch.testing import assert_close

from .emulator import emulated

# The switch is read once, so each setting needs a process. This emulator refuses every kernel.
PROBE = """
import ctypes, os, pattn, torch
from gpu.emulator import LIBRARY
refuse = ctypes.CFUNCTYPE(ctypes.c_bool)(lambda: False)
LIBRARY.pattn_emulate_cuda(refuse)
for os.environ["PATTN_CUDA_KERNELS"] in ["", "none", "all", "yes"]:
    if not os.fork():
        try:
            print(pattn.attention(torch.zeros(2), torch.eye(2)).tolist(), flush=True)
        except RuntimeError as error:
            print(error, flush=True)
        os._exit(0)
    os.wait()
"""


def test_the_switch():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    default, *set_to = subprocess.check_output([sys.executable, "-c", PROBE], env=environment, text=True).splitlines()
    formula, kernel = "[0.5, 0.5]", "attention: the emulator could not run the kernel `read_points`"
    assert set_to == [formula, kernel, "attention: PATTN_CUDA_KERNELS expected `all` or `none`, got `yes`"]
    proven = (Path(__file__).parents[2] / "src/ops/cuda.rs").read_text().split("const PROVEN")[1].split(";")[0]
    assert default == (kernel if '"attention"' in proven and '"euclidean"' in proven else formula)


@pytest.mark.parametrize(
    ("label", "space", "rows", "count", "layout"),
    [
        ("wasserstein", "spd:6", 2, 5, "shared"),
        ("fused_wasserstein/dot", "euclidean:40", 71, 1000, "shared weights"),
        ("fused_topk/dot", "euclidean:40", 71, 3000, "own"),
    ],
)
def test_the_formula_serves_what_has_no_kernel(label, space, rows, count, layout):
    """The fused calls take two tiles of rows."""
    given = EVERY[label](space, batch=(2, rows), count=count, layout=layout)
    with emulated() as launches:
        assert_close(evaluate(operator(label), given), reference(label, given))
    assert not launches
