import pytest
from tasks import QUICK, winds

import pattn


@pytest.fixture(scope="session")
def vane():
    """Fitted to `winds`, with some values missing."""
    X, y = winds(1500)
    X.loc[::50, "speed"], X.loc[1::50, "site"], X.loc[2::200, "before"] = None, None, None
    return pattn.Regressor("angles", "deg", angles=["before"], **QUICK | {"steps": 300}).fit(X, y)
