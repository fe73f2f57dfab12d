"""Parts in bands, and the budget that limits how many one initiator gets."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import BANK, SHOP, TELCO, corrupt
from fedlda.agents.consent import Consent
from fedlda.encoding.bands import Bands, budget_of
from fedlda.errors import InputError, Reason
from fedlda.jobs.phases import Phase
from fedlda.protocol import parts
from helpers import cli, fit, in_people_order, people, split, write_csvs


@given(st.integers(0, 99), st.floats(1e-6, 1e6), st.floats(-100, 100))
def test_a_band_is_within_half_a_step_of_its_part_up_to_four_deviations(seed, scale, mean):
    part = np.random.default_rng(seed).standard_t(3, (300, 2)) * scale + mean
    bands = Bands.of(part, np.zeros(2))
    reach = 4 * part.std(axis=0)
    expected = part.clip(part.mean(axis=0) - reach, part.mean(axis=0) + reach)
    assert np.abs(bands.cut(part)).max() <= 12
    assert np.all(np.abs(bands.part(bands.cut(part)) - expected) <= reach / 24 * 1.0001)


@pytest.mark.parametrize("keep_unmatched", [False, True])
def test_a_protected_job_sends_each_part_in_bands(bench, keep_unmatched):
    job = bench(epsilon=4, joint=True, keep_unmatched=keep_unmatched)
    model = job.play()[BANK].trained.model

    def table(seat, name="reduced"):
        return in_people_order(pd.read_parquet(job.out(seat) / f"{name}.parquet"), 400)

    expected = table(BANK)
    for part in map(table, (SHOP, TELCO)):
        mean, step = part.mean(axis=0), part.std(axis=0) / 3
        expected = expected + mean + step * np.rint((part - mean) / step).clip(-12, 12)
    assert np.allclose(table(BANK, "joint"), expected)
    assert model.coverage == pytest.approx([400 / 407] * 2, abs=0.005) and job.audit().ok


def test_transform_puts_only_a_protected_models_parts_in_bands(tables):
    assert fit(tables, epsilon=4).transform(*tables)["part_1"].nunique() <= 25
    assert fit(tables).transform(*tables)["part_1"].nunique() == 400


@pytest.mark.parametrize(("section", "wrong"), [("part", bytes([13]) * 800), ("bands", b"\x80")])
def test_bands_that_are_not_bands_name_their_sender(bench, monkeypatch, section, wrong):
    def spoiled(draft, *_):
        return replace(draft, messages=draft.messages | {section: wrong})

    corrupt(monkeypatch, SHOP, parts, "send_part", spoiled)
    job = bench(epsilon=4, joint=True)
    job.play()
    assert job.history.complaint.accused == (SHOP,)


@pytest.mark.parametrize(("depth", "budget"), [(0.9, 0), (1, 1), (3.9, 1), (4, 2), (10, 5)])
def test_the_budget_is_half_the_depth(depth, budget):
    assert budget_of(depth) == budget


def test_flags_count_for_little_and_copies_for_nothing(tmp_path):
    flags = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (500, 10))).add_prefix("f")
    copies = flags.assign(**{f"copy {name}": flags[name] for name in flags})
    for file in write_csvs(tmp_path, [it.reset_index(names="id") for it in (flags, copies)]):
        assert (
            "depth is 2.2, so as a participant its budget is 1 "
            in cli("check", file, "--id", "id").stdout
        )


@pytest.mark.parametrize("widened_by", ["curves", "a rare flag", "a mostly blank column"])
def test_nothing_slight_lifts_the_budget(widened_by):
    frames = split(*people(2000, 7, 3), [4, 3])
    few = frames[SHOP].index < 40
    if widened_by != "curves":
        frames[SHOP]["more"] = 1.0 * few if "flag" in widened_by else (frames[SHOP]["x4"] ** 2)[few]
    with pytest.raises(InputError, match="`n_components` 1 would pass"):
        fit(frames, curves=widened_by == "curves", holdout=0.2, epsilon=4)


def test_ten_made_up_classes_get_no_bands_of_ten_columns(bench):
    frames = split(*people(600, 14, 10), [4, 10])
    job = bench(frames, epsilon=4, joint=True)
    job.play()
    assert (job.history.complaint.sender, job.history.complaint.reason) == (SHOP, Reason.GUARD)
    assert (Phase.SUBMIT, SHOP) not in job.history.posts and not job.accused()
    job.again(epsilon=4, joint=True, components=5).play()
    assert job.history.phase is Phase.DONE
    job.consents[SHOP] = Consent(accept_exposure=True)
    job.again(epsilon=4, joint=True).play()
    assert job.history.phase is Phase.DONE


def test_training_that_sends_no_bands_says_what_scoring_will_need(bench):
    ended = bench(split(*people(400, 6, 3), [4, 2]), epsilon=4).play()
    assert "Participant 1 has too few columns" in ended[BANK].notices[-1]
    assert "a `components_per_year` of 2" in ended[SHOP].notices[-1]
