import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from generules.rules.text import wording


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=30))
def test_rounded_rows_add_up_to_the_rounded_sum(terms):
    shown = wording.adding_up(terms)
    assert abs(sum(shown) - sum(terms)) < 0.005 + 1e-9
    assert np.abs(np.subtract(shown, terms)).max() < 0.01 + 1e-9


def test_two_probabilities_as_shown_add_up():
    assert [wording.chance(p, 0.937) for p in (0.937, 0.063)] == ["93%", "7%"]
