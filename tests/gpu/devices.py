"""Lets a test that is written for CPU tensors run its operators on a GPU."""

import contextlib

import pytest
import torch
from torch.overrides import TorchFunctionMode

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
CUDA = pytest.param("cuda", marks=needs_gpu)


def moved(value, device):
    if isinstance(value, tuple):
        return tuple(moved(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value


class OnGpu(TorchFunctionMode):
    """Moves the arguments of every operator and formula to the GPU, and its results back. Gradients follow."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr(function, "__module__", None) not in ("torch._ops.pattn", "torch._ops.pattn_reference"):
            return function(*arguments, **options or {})
        options = {name: moved(value, "cuda") for name, value in (options or {}).items()}
        return moved(function(*moved(arguments, "cuda"), **options), "cpu")


def running_on(device):
    from .emulator import emulated  # It loads the library, which tests of installation do without.

    return {"cpu": contextlib.nullcontext, "cuda": OnGpu, "emulator": emulated}[device]()
