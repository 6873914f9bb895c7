"""The docstrings' examples know `np` and `uq`, and run in an empty folder."""

import numpy as np
import pytest

import uqlib as uq


@pytest.fixture(autouse=True)
def example_setting(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(np=np, uq=uq)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
