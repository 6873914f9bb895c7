import pytest

import uqlib as uq
from tests import lab
from tests.conftest import unavailable


@pytest.fixture(scope="module")
def browser():
    if not lab.CHROMIUM:
        unavailable("no Chromium on PATH or in UQLIB_CHROMIUM, so the browser tests cannot run")
    with lab.browser() as browser:
        yield browser


@pytest.fixture(scope="session")
def tile():
    return uq.rotate(uq.datasets.landsat_predictions(1)[0]).model
