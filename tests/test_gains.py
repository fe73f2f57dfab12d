"""Each partner's own gain, against really training again without that partner."""

import numpy as np
import pytest

from bench import BANK, SHOP, TELCO
from helpers import cli, fit, read_json, split

NAMES = ["bank", "shop", "telco", "junk"]


def book(classes=2, rows=6000):
    """The shop knows much, the telco less, and the last partner nothing."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=rows)
    shifts = rng.normal(size=(classes, 16)) * np.repeat([0.25, 0.4, 0.25, 0], 4)
    values = rng.normal(size=(rows, 16)) + shifts[labels]
    values[:, 8:12] += 0.3 * values[:, 4:8]
    return split(values, labels, [4] * 4, strangers=0)


@pytest.mark.parametrize(("classes", "figure", "near"), [(2, "auc", 0.005), (3, "accuracy", 0.02)])
def test_it_is_what_training_again_without_the_partner_loses(tmp_path, classes, figure, near):
    frames = book(classes)
    summary = fit(frames, holdout=0.3, names=NAMES, out=tmp_path).summary
    stated, page = read_json(tmp_path / "summary.json"), (tmp_path / "report.html").read_text()
    assert stated["parties"][BANK]["gain"] is None
    for seat in (1, 2, 3):
        again = fit(frames[:seat] + frames[seat + 1 :], holdout=0.3).summary.quality
        lost, gain = (
            summary.quality.pooled[figure] - again.pooled[figure],
            summary.parties[seat].gain,
        )
        assert gain.value == pytest.approx(lost, abs=near) and gain.low < lost < gain.high
        assert stated["parties"][seat]["gain"]["low"] == gain.low
        assert gain.describe() in summary.describe() and f"{gain.low:+.3f} to" in page
    assert summary.parties[SHOP].gain.low > 0 > summary.parties[3].gain.low
    assert "The full audit passed" in cli("audit", tmp_path).stdout


@pytest.mark.parametrize(("parties", "epsilon"), [(2, None), (3, None), (3, 4)])
def test_the_initiator_has_it_where_it_has_each_part_and_no_partner_does(bench, parties, epsilon):
    ended = bench(book(rows=2000)[:parties], holdout=0.3, epsilon=epsilon).play()
    summary = ended[BANK].summary
    if parties == 2:
        assert summary.parties[SHOP].gain == summary.quality.gain
    elif epsilon:
        assert summary.parties[SHOP].gain.low > 0 and summary.parties[TELCO].gain
    else:
        assert not any(party.gain for party in summary.parties)
    assert not any(party.gain for party in ended[SHOP].summary.parties)


def test_training_rows_give_none(tables):
    assert not any(party.gain for party in fit(tables).summary.parties)


def test_partners_with_nothing_that_varies_gain_nothing():
    bank, *others = book(rows=600)
    constant = [frame[["id"]].assign(same=1) for frame in others[:2]]
    summary = fit([bank, *constant], holdout=0.3, accept_exposure=True).summary
    assert [party.gain.value for party in summary.parties[1:]] == pytest.approx([0, 0], abs=1e-9)
