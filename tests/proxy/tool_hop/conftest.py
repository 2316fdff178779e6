"""For a module whose tests share one sidecar and one upstream, which its `running` fixture yields."""

import pytest


@pytest.fixture
def pod(running):
    return running[0]


@pytest.fixture
def tool(running):
    running[1].requests.clear()
    return running[1]
