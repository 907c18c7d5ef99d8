import pytest
import torch

from _pattn_native import native_file


@pytest.fixture(scope="session")
def pattn_cli():
    """The path of the binary."""
    return native_file("pattn-{}", torch.__version__)


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
