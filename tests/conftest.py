from pathlib import Path

import pytest

import torch


@pytest.fixture(scope="session")
def pattn_cli():
    """The path of the binary."""
    return Path(__file__).parents[1] / "target/release/pattn"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)
