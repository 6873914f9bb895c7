import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def unavailable(reason):
    """Skip on a user's machine; in CI nothing may be missing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.fixture
def shared():
    folder = Path(os.environ.get("UQLIB_REFERENCE", "../shared"))
    if not (folder / "reference").is_dir():
        # Hosted runners have no copy of these files, and say so with an empty variable.
        skip = pytest.skip if os.environ.get("UQLIB_REFERENCE") == "" else unavailable
        skip(f"no reference files in '{folder}'; point UQLIB_REFERENCE at them")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
