"""Batch scoring: the listings, the statement, reasons, coverage, and each member's cheats."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESCCM
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import fedlda
from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO, Allowing, corrupt
from fedlda.agents import lookups
from fedlda.agents.consent import Consent, Trust
from fedlda.agents.workplace import Observer
from fedlda.crypto import entries
from fedlda.encoding.coverage import Coverage
from fedlda.errors import InputError, Reason, Refusal
from fedlda.files import write_json
from fedlda.jobs.phases import Phase
from fedlda.protocol import listing, lookup
from fedlda.service.book import open_book
from fedlda.service.feed import Feed
from fedlda.service.shelf import Shelf
from fedlda.tables.options import Options
from fedlda.tasks.formats import read_model
from fedlda.tasks.organisation import hold_data
from fedlda.tasks.score import read_applicants
from fedlda.wire import messages
from helpers import fit, in_people_order, people, split, until
from stored import StoredBench


@pytest.fixture
def lender():
    """Two classes. The shop knows the first 300 of the bank's 400 people, and the telco all."""
    frames = split(*people(classes=2), strangers=0)
    frames[SHOP] = frames[SHOP][frames[SHOP]["id"].str[1:].astype(int) < 300]
    return frames


@pytest.fixture
def trained(bench, lender):
    job = bench(lender, epsilon=4, keep_unmatched=True)
    job.play()
    return job


def scores_of(job):
    return pd.read_parquet(job.out(BANK) / "reduced.parquet")


def found(job):
    return [tally.found for tally in job.audit().tallies]


@given(st.integers(0, 99), st.integers(0, 40), st.integers(1, 101))
def test_entries_are_the_librarys_aes_ccm(seed, rows, width):
    rng = np.random.default_rng(seed)
    key, tags = rng.bytes(32), rng.integers(0, 2**64, (rows, 2), np.uint64)
    plain = rng.integers(0, 256, (rows, width), np.uint8)
    sealed, library = entries.seal(key, tags, plain), AESCCM(key, tag_length=8)
    for tag, one, ours in zip(map(np.ndarray.tobytes, tags), plain, sealed, strict=True):
        assert library.encrypt(tag[:13], one.tobytes(), tag[13:]) == ours.tobytes()
    sealed[::2, rng.integers(width + 8)] ^= 1
    opened, sound = entries.unseal(key, tags, sealed)
    assert not sound[::2].any() and sound[1::2].all() and np.array_equal(opened[1::2], plain[1::2])
    assert not entries.unseal(key, tags ^ np.uint64(1 << 63), sealed)[1].any()


@pytest.mark.parametrize("keep_unmatched", [False, True])
def test_a_batch_gives_the_rehearsals_scores_and_a_certified_count(bench, lender, keep_unmatched):
    job = bench(lender, epsilon=4, keep_unmatched=keep_unmatched)
    trained = [outcome.trained.model for outcome in job.play()[:3]]
    applicants = lender[BANK][lender[BANK]["id"].str[1:].astype(int) >= 200]
    ended = job.scoring([applicants, *lender[1:]]).play()
    rehearsed = fedlda.Fitted(None, dict(zip("abc", trained, strict=True))).transform(*job.frames)
    scores = scores_of(job)
    pd.testing.assert_frame_equal(
        scores[rehearsed.columns].fillna(""), rehearsed.fillna(""), check_dtype=False
    )
    assert set(scores["job"]) == {2} and set(scores["result_hash"]) == {trained[0].result_hash}
    counts = [100, 200 if keep_unmatched else 100]
    assert [ended[seat].rows for seat in (SHOP, TELCO)] == counts
    certificate = job.certify()
    assert certificate.verdict == "pass" and certificate.asks == 200
    stated = [(party.listed, party.allowance, party.found) for party in certificate.parties[1:]]
    assert stated == [(300, 200, counts[0]), (400, 200, counts[1])]


def test_a_participant_can_read_nothing_that_depends_on_who_applied(trained, lender):
    seen = []
    for first in (0, 50):
        ids = [f"p{number}" for number in range(first, first + 20)]
        trained.scoring([lender[BANK][lender[BANK]["id"].isin(ids)], *lender[1:]]).play()
        inbox, readable = trained.inbox(SHOP), {}
        for (phase, sender), post in trained.history.posts.items():
            for name, rule in inbox.job.sections(phase, sender).items():
                if post.cid and phase > Phase.MASKS and SHOP in rule.readers:
                    readable[name] = inbox.read(phase, sender, name, bytes)
        seen.append(readable)
    assert seen[0] == seen[1] and seen[0].keys() == {"header", "counts 1"}
    sealed = lookups.listing_of(trained.inbox(COORDINATOR), SHOP).entries
    assert len(np.unique(sealed, axis=0)) == 300 and len(np.unique(sealed[:, 0])) > 100


def test_reasons_are_signed_and_name_a_partners_own(trained, lender):
    groups = {"Late bills": ("x4", "X5"), "=Short history": ("x6", "x7")}
    trained.consents[SHOP], trained.reasons = Consent(reasons=tuple(groups.items())), 6
    trained.scoring().play()
    scores, frames = scores_of(trained).set_index("id"), [it.set_index("id") for it in lender]
    bank, shop = (read_model(trained.models[seat]) for seat in (BANK, SHOP))
    up = np.sign(np.diff(bank.classifier.centroids, axis=0)[0, 0])

    def pushes(model, row):
        return {f.column: (row[f.column] - f.mean) * f.weights[0] for f in model.features}

    for name, row in scores.iterrows():
        way = up if row["pushed_toward"] == 1 else -up
        moves, partner = pushes(bank, frames[BANK].loc[name]), "(unknown to participant 1)"
        if row["known_to_1"]:
            own = pushes(shop, frames[SHOP].loc[name])
            sums = {
                reason: way * sum(own[c.lower()] for c in its) for reason, its in groups.items()
            }
            partner = max(sums, key=sums.get) if max(sums.values()) > 0 else "participant 1"
        moves |= {partner: row["part_1"], "participant 2": row["part_2"]}
        expected = sorted(
            (it for it in moves if way * moves[it] > 1e-9), key=lambda it: -way * moves[it]
        )
        assert row.filter(like="reason_").dropna().tolist() == expected
    assert {*groups, "participant 2"} < set(scores["reason_1"])


def test_a_broken_feed_stops_scoring_and_the_same_job_can_go_on(trained, lender):
    renamed = lender[SHOP].assign(id="new-" + lender[SHOP]["id"])
    said = trained.scoring([lender[BANK], renamed, lender[TELCO]]).play()[BANK]
    assert isinstance(said, InputError) and "participant 1 has collapsed: 0%" in said.message
    assert "against 75%" in said.message and not (trained.out(BANK) / "reduced.parquet").exists()
    assert found(trained) == [0, 400]
    trained.consents[BANK] = Consent(accept_drift=True)
    summary = trained.act(BANK)
    assert summary.rows == 400 and said.message in summary.notices
    assert "75.0%" in (trained.out(BANK) / "report.html").read_text()


@pytest.mark.parametrize(("kept", "named"), [(True, "participant1"), (False, "partners together")])
def test_transform_stops_on_a_broken_feed_too(lender, kept, named):
    fitted = fit(lender, keep_unmatched=kept)
    lender[SHOP] = lender[SHOP][:60]
    with pytest.raises(InputError, match=f"{named} has collapsed: 15%"):
        fitted.transform(*lender)
    assert len(fitted.transform(*lender, accept_drift=True)) == (400 if kept else 60)


@given(st.integers(0, 999), st.integers(1, 3000), st.floats(0.01, 1))
def test_luck_alone_does_not_collapse_coverage(seed, rows, share):
    known = np.random.default_rng(seed).binomial(rows, share, 200).min()
    assert not Coverage("", rows, int(known), share).has_collapsed
    assert Coverage("", 2000, int(800 * share), share).has_collapsed or share < 0.05


def altered(answers, *_):
    return (
        answers
        ^ (np.arange(answers.shape[1]) == 1).astype(np.uint8) * (np.arange(400) < 9)[:, None]
    )


def denied(answers, *_):
    return answers * (np.arange(400) > 9)[:, None]


def invented(answers, *_):
    return answers | (np.arange(answers.shape[1]) == 0)


@pytest.mark.parametrize(
    "cheat", [altered, denied, invented, lambda it, *_: np.roll(it, 1, axis=0)]
)
def test_a_coordinator_that_changes_answers_is_named_and_changes_no_score(
    trained, monkeypatch, cheat
):
    trained.scoring().play()
    honest = scores_of(trained)
    corrupt(monkeypatch, COORDINATOR, lookup, "answer", cheat)
    trained.consents[BANK] = Consent(accept_drift=True)
    trained.scoring().play()
    assert trained.accused() == {COORDINATOR} and found(trained) == [300, 400]
    scores = scores_of(trained)
    assert scores["part_1"][scores["known_to_1"]].equals(honest["part_1"][scores["known_to_1"]])


@pytest.mark.parametrize("extra", [-1, 1, 1000])
def test_a_coordinator_that_miscounts_is_named(trained, monkeypatch, extra):
    def miscounted(counts, *_):
        return [structs.replace(counts[0], found=counts[0].found + extra), counts[1]]

    corrupt(monkeypatch, COORDINATOR, lookup, "counts_of", miscounted)
    trained.scoring().play()
    assert trained.accused() == {COORDINATOR} and found(trained) == [300, 400]


def test_a_batch_past_an_allowance_gets_no_answer(trained, monkeypatch):
    trained.consents[SHOP] = Consent(quota=(quota := Allowing(299)))
    said = trained.scoring().play()[BANK]
    assert "scored_rows_per_day" in said.message and trained.history.stage is Phase.MATCH
    certificate = trained.certify()
    assert (certificate.parties[SHOP].found, certificate.parties[SHOP].allowance) == (None, 299)
    assert certificate.stopped_by == [trained.addresses[COORDINATOR]] and not quota.settled
    quota.rows = 300
    assert trained.scoring().play()[BANK].rows == 400 and quota.settled == (400, 300)
    quota.rows = 299
    corrupt(monkeypatch, COORDINATOR, lookup, "past_allowance", lambda *_: False)
    trained.scoring().play()
    assert trained.accused() == {COORDINATOR}


def test_an_initiator_that_walks_away_is_still_billed(trained, monkeypatch):
    def leave(*_):
        raise Refusal(Reason.OTHER, "gone")

    corrupt(monkeypatch, BANK, lookups, "answers_of", leave)
    trained.scoring().play()
    certificate = trained.certify()
    assert certificate.status == "Failed" and certificate.stopped_by == trained.addresses[:1]
    assert [party.found for party in certificate.parties[1:]] == [300, 400]


@pytest.mark.parametrize("spoil", ["bytes", "band", "reason"])
def test_a_spoilt_entry_counts_as_not_held_and_leaves_no_trace_on_the_chain(
    trained, monkeypatch, spoil
):
    honest = entries.seal

    def seal(key, tags, plain):
        if len(plain) == 300 and spoil != "bytes":
            plain[:7, 0 if spoil == "band" else 1] = 13
        sealed = honest(key, tags, plain)
        sealed[:7] ^= len(plain) == 300 and spoil == "bytes"
        return sealed

    monkeypatch.setattr(entries, "seal", seal)
    summary = trained.scoring().play()[BANK]
    assert "7 entries of participant 1 did not open" in " ".join(summary.notices)
    assert scores_of(trained)["known_to_1"].sum() == 293 and trained.audit().ok


@pytest.mark.parametrize(
    ("section", "edit"),
    [
        ("entries", lambda data: data[:-1]),
        ("tags", lambda data: data[16:] + data[:16]),
        ("header", lambda _: messages.encode(listing.Header(401, 11))),
    ],
)
def test_a_malformed_listing_names_its_sender(trained, monkeypatch, section, edit):
    def spoiled(draft, *_):
        return replace(
            draft, messages=draft.messages | {section: edit(bytes(draft.messages[section]))}
        )

    corrupt(monkeypatch, SHOP, listing, "send_listing", spoiled)
    trained.scoring().play()
    assert trained.history.complaint.accused == (SHOP,) and trained.accused() == {SHOP}


def test_made_up_classes_get_no_listing(bench):
    job = bench(split(*people(600, 14, 10), [4, 10]), epsilon=4)
    job.play()
    ended = job.scoring().play()
    assert "`n_components` 5 would pass" in ended[SHOP].message
    assert "`n_components`" in ended[BANK].message
    assert (Phase.TAGS, SHOP) not in job.history.posts and found(job) == [0]


@pytest.mark.parametrize("passed", [True, False])
def test_a_participant_joins_only_once_its_model_has_passed_its_audit(trained, monkeypatch, passed):
    job, waiting = trained.history.job, []
    monkeypatch.setattr(Observer, "notice", lambda _, text: waiting.append("verdict" in text))
    trained.models = [trained.out(seat) / "model.json" for seat in range(3)]
    trained.again(scores=1, joint=True, keep_unmatched=True)
    with ThreadPoolExecutor(1) as pool:
        acting = pool.submit(trained.act, SHOP)
        until(lambda: any(waiting))
        assert not trained.history.joined(SHOP)
        trained.ledger.attest(trained.accounts[-1], job, passed, bytes(32))
        until(lambda: acting.done() or trained.history.joined(SHOP))
        trained.ledger.complain(trained.accounts[BANK], trained.history.job, (), Reason.OTHER)
    assert trained.history.joined(SHOP) == passed
    assert ("failed its audit" in acting.exception().message) != passed


def test_a_scoring_job_refuses_any_model_but_the_trained_one(trained, tmp_path):
    model = read_model(trained.scoring().models[SHOP])
    trust = Trust(*([address] for address in trained.addresses[3:]), trained.addresses[1:3])
    for other in (
        structs.replace(model, seat=TELCO),
        structs.replace(model, features=model.features[1:]),
    ):
        write_json(tmp_path / "model.json", other.stamped())
        with pytest.raises(InputError, match="the chain has another digest"):
            hold_data(
                trained.workplace(SHOP),
                trained.history,
                None,
                Options(("id",)),
                Consent(trust, joint=True),
                tmp_path / "out",
                tmp_path,
            )
    assert not trained.history.posts


def test_a_standing_participant_matches_ids_as_the_terms_say(trained, lender, stack, tmp_path):
    """Its entries are kept for the model's way, and the initiator's agent follows the terms."""
    lender[SHOP].assign(id=lender[SHOP]["id"].str.upper()).to_csv(tmp_path / "own.csv", index=False)
    options, job = Options(("id",)), trained.scoring(exact_ids=True)
    trust = Trust(*([address] for address in job.addresses[3:]), job.addresses[1:3])
    consent, book = Consent(trust, joint=True), stack.enter_context(open_book(tmp_path, 1, "", ""))
    shelf = Shelf(tmp_path / "own.csv", job.executor, 2, tmp_path / "error.txt")
    feed = Feed(shelf, options, consent, book, bytes(32))
    with ThreadPoolExecutor(4) as pool:
        others = [pool.submit(job.act, seat) for seat in (BANK, TELCO, COORDINATOR, AUDITOR)]
        summary = hold_data(
            job.workplace(SHOP),
            job.history,
            None,
            options,
            consent,
            job.out(SHOP),
            job.models[SHOP].parent,
            read=feed.table,
            portfolio=feed.portfolio,
        )
    assert summary.rows == 0 and "has collapsed" in others[0].exception().message


def test_a_protected_model_of_format_2_scores_in_bands_and_an_exact_one_does_not(stack, tmp_path):
    job = StoredBench(stack, tmp_path, 2)
    before = in_people_order(scores_of(job.at(2)), 150)
    job.at(1).scoring().play()
    step = read_model(job.models[SHOP]).steps[0] * 256 / 3
    assert np.abs(in_people_order(scores_of(job), 150) - before).max() <= 1.02 * step
    assert scores_of(job)["part_1"].nunique() <= 25 and job.certify().verdict == "pass"
    with pytest.raises(InputError, match="Train again"):
        job.at(3).scoring().act(SHOP)


@pytest.mark.parametrize("name", ["job", "predicted", "part_2"])
def test_an_id_column_named_as_a_field_is_refused_before_any_job(trained, tmp_path, name):
    trained.frames[BANK].rename(columns={"id": name}).to_csv(
        file := tmp_path / "new.csv", index=False
    )
    with pytest.raises(InputError, match="the name of an output column"):
        read_applicants(trained.out(BANK), file, Options((name,)), trained.executor, False, None)
