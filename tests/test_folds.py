"""The coordinator sees each fold's scatter, and must find no row alone in one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from bench import COORDINATOR, SHOP, acting, corrupt
from fedlda.agents import solving
from fedlda.errors import Reason
from fedlda.jobs.terms import Terms
from fedlda.protocol import labels, matching
from fedlda.protocol.folds import count_folds
from fedlda.protocol.matching import Match
from helpers import people, split

PROTECTED = Terms(epsilon=4)


@pytest.fixture
def thin_partner(bench):
    """The shop knows 200 of the bank's 4,000 people."""
    frames = split(*people(4000, 8), [4, 4], strangers=0)
    return bench([frames[0], frames[1][:200]], epsilon=4, keep_unmatched=True)


def ranks_of_the_shops_folds(job):
    """The strangers are one row, repeated. So a fold of rank 2 shows one person's row."""
    folds = solving.scatter(job.inbox(len(job.frames)), job.executor).folds[SHOP]
    return np.linalg.matrix_rank(folds, tol=2e-5)


def test_a_thinly_known_partner_has_no_row_alone_in_a_fold(thin_partner):
    thin_partner.play()
    assert thin_partner.audit().ok
    ranks = ranks_of_the_shops_folds(thin_partner)
    assert len(ranks) > 1 and ranks.min() == 5


def test_nor_if_the_coordinator_chooses_the_order(thin_partner, monkeypatch):
    def one_first_and_the_rest_last(found, *_):
        order = np.roll(np.argsort(found.indices[SHOP] >= 0, kind="stable"), 1)
        return Match(**vars(found) | {"indices": [own[order] for own in found.indices]})

    corrupt(monkeypatch, len(thin_partner.frames), matching, "match", one_first_and_the_rest_last)
    thin_partner.play()
    assert ranks_of_the_shops_folds(thin_partner).tolist() == [5]


@pytest.mark.parametrize("folds", [1, 11, 13, 2**40])
def test_a_party_that_states_other_folds_is_named(bench, monkeypatch, folds):
    def lying(me, shape):
        return honest(me, structs.replace(shape, folds=folds) if me.seat == SHOP else shape)

    honest = labels.send_shape
    monkeypatch.setattr(labels, "send_shape", lying)
    job = bench(epsilon=4)
    job.play()
    acting.seat = None
    complaint = job.history.complaint
    assert complaint.reason == Reason.MALFORMED and job.accused() == {SHOP}
    assert folds > 12 or complaint.sender == COORDINATOR


@given(st.integers(0, 999), st.integers(1, 40), st.integers(1, 20_000), st.floats(0.01, 1))
def test_every_fold_holds_enough_of_a_partys_rows(seed, width, rows, coverage):
    held = np.random.default_rng(seed).random(rows) < coverage
    folds, share = count_folds(PROTECTED, width, held), max(32, 4 * width)
    sizes = [part.sum() for part in np.split(held, np.arange(1, folds) * rows // folds)]
    assert folds == 1 or min(sizes) >= share / 2
    assert folds >= int(0.8 * min(held.sum() // share, 512))
