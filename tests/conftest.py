import os

import pytest
import torch
from gpu.devices import CUDA, running_on

from _pattn_native import native_file


@pytest.fixture(scope="session")
def pattn_cli():
    """The path of the binary."""
    return native_file("pattn-{}", torch.__version__)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def pytest_addoption(parser):
    parser.addoption("--emulate", action="store_true", help="run the shared tests' CUDA halves on the emulator (slow)")


def pytest_configure():
    os.environ.setdefault("PATTN_CUDA_KERNELS", "all")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # lets cuBLAS be deterministic


def pytest_generate_tests(metafunc):
    if "each_device" in metafunc.fixturenames:
        other = "emulator" if metafunc.config.getoption("emulate") else CUDA
        metafunc.parametrize("each_device", ["cpu", other], indirect=True)


@pytest.fixture
def each_device(request):
    """Runs a test's operators on the CPU, and again on a GPU."""
    with running_on(request.param):
        yield request.param
