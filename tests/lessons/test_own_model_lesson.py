"""Lesson 09 at the ends of the ranges that it invites."""

import numpy as np
import pytest

from tests.lessons.running import run_changed


@pytest.mark.parametrize("rank", [1, 63])
def test_the_fit_by_hand_is_uqlibs_at_any_rank(rank):
    names = run_changed("09", "The first two sliders", rank=str(rank))
    assert names["sampled"].rank == rank and names["gap"] < 1e-6
    assert np.isclose(names["sampled"].explained_variance, 1) == (rank == 63)
