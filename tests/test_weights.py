"""The weights of a protected job, from sums alone: no agent plays here."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from fedlda.crypto.keys import commit
from fedlda.maths.lda import discriminants
from fedlda.protocol import protection
from helpers import people
from test_protection import scatter_of, white


@given(st.integers(0, 999), st.lists(st.integers(1, 40), min_size=2, max_size=4), st.integers(2, 9))
@example(0, [14, 17], 2)
@example(0, [7, 34], 2)
def test_any_widths_can_be_solved(seed, widths, classes):
    values, labels = people(600, sum(widths), classes, seed)
    blocks = list(map(white, np.hsplit(values, np.cumsum(widths)[:-1])))
    noisy = protection.add_noise(scatter_of(blocks, labels, 4), 4, commit("trial", seed))
    assert np.isfinite(discriminants(protection.denoise(noisy)[0], None).scalings).all()
