"""Crafted input reads people out of an exact result, and little out of a protected one."""

from itertools import count

import numpy as np
import pytest

import attacks
import fedlda
from fedlda.crypto.keys import commit
from fedlda.jobs.identity import Identity


@pytest.fixture(autouse=True)
def seeded_secrets(fixed_secrets, monkeypatch):
    """Each job has noise of its own, and every run of a test has the same."""
    jobs, run = count(), fedlda.run

    def with_new_secrets(*tables, **settings):
        job = next(jobs)
        monkeypatch.setattr(Identity, "key", lambda me, purpose: commit(purpose, me.seat, job))
        return run(*tables, **settings)

    monkeypatch.setattr(fedlda, "run", with_new_secrets)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def people(rng):
    flag, bank = rng.integers(2, size=4000), rng.normal(size=(4000, 5))
    labels = (0.4 * bank[:, 0] + 0.6 * flag + rng.normal(size=4000) > 1.2).astype(np.int64)
    return attacks.Victims(bank, labels, flag)


@pytest.mark.parametrize(
    ("attack", "runs", "most"),
    [
        *((attack, 3, 0.76) for attack in attacks.ON_LABELS),  # epsilon 4 allows a mean of 0.74
        *((attack, 3, 0.70) for attack in attacks.ON_FLAGS),
        *((attack, 1, 0.80) for attack in attacks.ON_SHARES),  # of only twelve targets
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_an_attack_succeeds_only_without_noise(rng, people, attack, runs, most):
    assert attack(rng, people, None) > 0.9
    assert np.mean([attack(rng, people, 4) for _ in range(runs)]) < most


@pytest.mark.parametrize(("epsilon", "error"), [(None, 0.01), (4, 0.025)])
def test_withholding_rows_gains_next_to_no_share(rng, epsilon, error):
    """Without the weight for coverage, it gains over 30 points."""
    values = rng.normal(size=(20_000, 4))
    labels = (0.7 * values[:, 0] + 0.5 * values[:, 3] + rng.normal(size=20_000) > 0.5) * 1
    assert attacks.withholding(values[:, :3], labels, values[:, 3], epsilon) < error
