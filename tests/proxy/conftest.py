import functools
import os

import pytest


@pytest.fixture
def sidecar(sidecar):
    """Reading the system's certificates takes a tenth of each start, and no test's server has one of them."""
    return functools.partial(sidecar, SSL_CERT_FILE=os.devnull)
