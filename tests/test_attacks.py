"""Crafted columns read people out of an exact result, and little out of a protected one."""

import numpy as np
import pytest

import attacks


@pytest.mark.usefixtures("fixed_secrets")
@pytest.mark.parametrize("attack", attacks.ATTACKS, ids=lambda attack: attack.__name__)
def test_an_attack_succeeds_only_without_noise(attack):
    rng = np.random.default_rng(0)
    flag, bank = rng.integers(2, size=4000), rng.normal(size=(4000, 5))
    labels = (0.4 * bank[:, 0] + 0.6 * flag + rng.normal(size=4000) > 1.2).astype(np.int64)
    people = attacks.Victims(bank, labels, flag)
    assert attack(rng, people, None) > 0.9
    # At epsilon 4, no attack on labels can average more than 0.74.
    assert np.mean([attack(rng, people, 4) for _ in range(3)]) < 0.76
