import contextlib
import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Sidecar, Upstream

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # or each full collection scans the imported modules and all the cases, for half a second


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def sidecar():
    """Starts sidecars with the given settings, and ends them after the test."""
    with contextlib.ExitStack() as running:
        yield lambda **settings: running.enter_context(Sidecar(**settings))
