"""The table of lies in docs/audit.md: each is played by a member, caught, and pinned."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from bench import BANK, COORDINATOR, SHOP, TELCO, acting, corrupt
from fedlda import JobFailed
from fedlda.agents import solving
from fedlda.crypto import cid
from fedlda.crypto.sealing import ContentKey
from fedlda.errors import MemberFault, Reason
from fedlda.jobs.phases import Phase
from fedlda.protocol import labels, masks, matching, parts, proofs, publish, solve, submit
from fedlda.protocol.matching import Extent, Match
from fedlda.store.blocks import FolderStore
from fedlda.wire import messages

ONE = np.uint64(1)


def flipped(data, at=0):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def wrong_commitment(to):
    def change(draft, *_):
        words = (flipped(word) if seat == to else word for seat, word in enumerate(draft.words))
        return replace(draft, words=tuple(words))

    return masks, "commit_masks", change


def in_sums(edit):
    """`edit` gets the honest sums and the job's ring, and gives the fields to replace."""

    def change(sums, _, plan, *__):
        return structs.replace(sums, **edit(sums, plan.shapes.ring))

    return submit, "blind_sums", change


def in_matrix(symbol, key, edit):
    """`key` is a seat or a claim's name, where the symbol has several matrices."""

    def change(sums, ring):
        honest = getattr(sums, symbol)
        return {
            symbol: edit(honest, ring) if key is None else honest | {key: edit(honest[key], ring)}
        }

    return in_sums(change)


def changed(symbol, key=None):
    """By 32 times a column's length, in one entry."""

    def edit(matrix, ring):
        false = matrix.copy()
        false.flat[:1] += np.uint64(32 * ring.length)
        return false

    return in_matrix(symbol, key, edit)


def other_position(sums, _):
    return {"opening": structs.replace(sums.opening, position=(sums.opening.position + 1) % 3)}


def in_match(edit):
    """`edit` gets each party's indices, and gives the new ones."""

    def change(found, *_):
        indices = edit(found.indices)
        return Match(Extent(len(indices[0]), 0), indices, found.coverage)

    return matching, "match", change


def in_result(edit):
    def change(solution, *_):
        return replace(
            solution, projection=replace(solution.projection, **edit(solution.projection))
        )

    return solve, "solve", change


def shifted(solution, *_):
    return replace(solution, worth=solution.worth + np.outer([1, -1, 0], [0, 0.002, 0, 0, 0]))


def in_part(edit):
    def change(draft, *_):
        part = np.frombuffer(draft.messages["part"], np.uint64).reshape(400, 2)
        return replace(draft, messages=draft.messages | {"part": messages.view(edit(part))})

    return parts, "send_part", change


def wrong_weights(found):
    weights = found.scalings.copy()
    weights[4, 1] += 0.001
    return {"scalings": weights}


LIES = {
    # name: (liar, lie, the complaint that stops the job, whom the audit names)
    "pair commitment": (SHOP, wrong_commitment(TELCO), Reason.PAIR_COMMITMENT, {SHOP, TELCO}),
    "position": (BANK, in_sums(other_position), Reason.POSITION, {BANK}),
    "V to a later party": (SHOP, changed("V", TELCO), Reason.CROSS_CHECK, {SHOP, TELCO}),
    "V to an earlier one": (TELCO, changed("V", BANK), Reason.CROSS_CHECK, {BANK, TELCO}),
    "G": (SHOP, changed("G"), Reason.CROSS_CHECK, {BANK, SHOP}),
    "C": (BANK, changed("C", TELCO), Reason.CROSS_CHECK, {BANK, TELCO}),
    "own block, slightly": (TELCO, changed("B", "F2"), Reason.OWN_BLOCK, {BANK, TELCO}),
    "the initiator's block": (BANK, changed("B", "F0"), Reason.OWN_BLOCK, {BANK, SHOP}),
    "M": (TELCO, changed("M", "F2"), Reason.OWN_BLOCK, {BANK, TELCO}),
    "a witness's N": (BANK, changed("N", "F2"), Reason.OWN_BLOCK, {BANK, TELCO}),
    "a witness's probes": (SHOP, changed("QR", "F0"), Reason.OWN_BLOCK, {BANK, SHOP}),
    "the initiator's sums": (BANK, changed("YF"), Reason.LABEL_SETS, {BANK, SHOP}),
    "counts, swapped": (
        BANK,
        in_sums(lambda sums, _: {"counts": sums.counts[::-1]}),
        Reason.LABEL_SETS,
        {BANK, SHOP},
    ),
    "counts, too many": (BANK, changed("counts"), Reason.LABEL_SETS, {BANK}),
    "a missing product": (SHOP, in_sums(lambda *_: {"M": {}}), Reason.MALFORMED, {SHOP}),
    "shrinkage target": (
        SHOP,
        in_sums(lambda sums, _: {"root": (2 * np.frombuffer(sums.root)).tobytes()}),
        Reason.MALFORMED,
        {SHOP},
    ),
    "invented row": (
        COORDINATOR,
        in_match(lambda each: [np.append(own, np.int32(407)) for own in each]),
        Reason.MATCH,
        {COORDINATOR},
    ),
    "repeated row": (
        COORDINATOR,
        in_match(lambda each: [np.append(own, own[0]) for own in each]),
        Reason.MATCH,
        {COORDINATOR},
    ),
    "misaligned rows": (
        COORDINATOR,
        in_match(lambda each: [*each[:2], np.roll(each[2], 1)]),
        Reason.MATCH,
        {COORDINATOR},
    ),
    "dropped row": (
        COORDINATOR,
        in_match(lambda each: [own[1:] for own in each]),
        None,
        {COORDINATOR},
    ),
    "chosen order": (
        COORDINATOR,
        in_match(lambda each: [own[::-1] for own in each]),
        None,
        {COORDINATOR},
    ),
    "false digest of rows": (
        TELCO,
        (matching, "alignment_digest", lambda digest, *_: flipped(digest)),
        Reason.MATCH,
        {TELCO},
    ),
    "W": (COORDINATOR, in_result(wrong_weights), None, {COORDINATOR}),
    "eigenvalues": (
        COORDINATOR,
        in_result(lambda r: {"eigenvalues": np.array([9.0, 1.0])}),
        None,
        {COORDINATOR},
    ),
    "contributions": (COORDINATOR, (solve, "solve", shifted), None, {COORDINATOR}),
    "result hash": (
        COORDINATOR,
        (publish, "publish", lambda draft, *_: replace(draft, words=(flipped(draft.words[0]),))),
        Reason.RESULT,
        {COORDINATOR},
    ),
}


def play(job):
    ended = job.play()
    acting.seat = None
    return ended


@pytest.mark.parametrize("name", LIES)
@pytest.mark.usefixtures("word_bits")
def test_a_lie_is_caught_and_pinned(bench, monkeypatch, name):
    liar, lie, reason, named = LIES[name]
    corrupt(monkeypatch, liar, *lie)
    job = bench()
    ended = play(job)
    complaint = job.history.complaint
    assert (complaint and complaint.reason) == reason
    assert all(isinstance(one, JobFailed) == bool(reason) for one in ended)
    assert not job.audit().ok
    assert job.accused() == named


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"joint": True},
        {"clear_labels": True},
        {"shrinkage": 0.2},
        {"epsilon": 4, "joint": True},
        {"epsilon": 1, "shrinkage": "auto", "keep_unmatched": True, "holdout": 0.2},
    ],
)
def test_an_honest_job_accuses_nobody(bench, terms):
    job = bench(**terms)
    solved = play(job)[COORDINATOR]
    audit = job.audit()
    assert audit.ok and job.audit(full=False).ok
    assert audit.parties == solved.parties
    assert audit.not_verified and job.audit(full=False).parties is None


def test_a_wrong_seed_is_word_against_word(bench, monkeypatch):
    corrupt(monkeypatch, SHOP, *wrong_commitment(SHOP))
    job = bench()
    play(job)
    complaint = job.history.complaint
    assert (complaint.reason, complaint.accused) == (Reason.SEED_COMMITMENT, (SHOP,))
    assert job.accused() == {SHOP, complaint.sender}


@pytest.mark.parametrize(
    ("word_bits", "clear_labels"),
    [(40, False), (48, False), (64, False), (64, True)],
    indirect=["word_bits"],
)
def test_class_sums_from_other_rows(bench, monkeypatch, word_bits, clear_labels):
    honest = submit.mask_block

    def lying(plan, number, checked, sets):
        masked, products = honest(plan, number, checked, sets)
        if plan.seat == SHOP:
            products.labelled[:] = honest(plan, number, checked[:, ::-1], sets)[1].labelled
        return masked, products

    monkeypatch.setattr(submit, "mask_block", lying)
    job = bench(clear_labels=clear_labels)
    play(job)
    if clear_labels:  # documented as not caught, and the audit must say so
        assert any("clear labels" in gap for gap in job.audit().not_verified)
    else:
        assert job.history.complaint.reason == Reason.DECOY_CHECK
        assert job.accused() == {BANK, SHOP}


def test_another_result_for_one_member(bench, monkeypatch):
    job = bench()
    honest = ContentKey.wrap

    def two_faced(key, recipient):
        if key.context.endswith(b"result") and recipient == job.history.word(Phase.JOIN, SHOP):
            key = replace(key, key=flipped(key.key))
        return honest(key, recipient)

    monkeypatch.setattr(ContentKey, "wrap", two_faced)
    play(job)
    assert job.history.phase is Phase.DISPUTED
    assert job.history.complaint.accused == (COORDINATOR,)
    assert job.accused() == {COORDINATOR, SHOP}
    assert not (job.out(SHOP) / "model.json").exists()
    for kept in ("model.json", "reduced.parquet", "summary.json"):
        assert (job.out(BANK) / kept).exists()


@pytest.mark.parametrize("edit", [lambda part: part + np.uint64(2**20), lambda part: part[::-1]])
def test_a_wrong_joint_part(bench, monkeypatch, edit):
    corrupt(monkeypatch, SHOP, *in_part(edit))
    job = bench(joint=True)
    play(job)
    assert job.history.phase is Phase.DISPUTED
    assert job.history.complaint.accused == (SHOP, TELCO, COORDINATOR)
    assert job.accused() == {BANK, SHOP, TELCO}  # only the initiator has seen the parts
    assert not (job.out(BANK) / "joint.parquet").exists()


@pytest.mark.parametrize("factor", [1.01, 1e15])
def test_a_wrong_w_in_a_joint_job_falls_on_the_coordinator_alone(bench, monkeypatch, factor):
    lie = in_result(lambda found: {"scalings": factor * found.scalings})
    corrupt(monkeypatch, COORDINATOR, *lie)
    job = bench(joint=True)
    play(job)
    assert job.history.phase is Phase.DISPUTED
    assert job.accused() == {COORDINATOR}


def test_a_false_complaint_falls_on_its_sender(bench, monkeypatch):
    def frame(*_):
        raise MemberFault((SHOP, TELCO), Reason.CROSS_CHECK)

    corrupt(monkeypatch, COORDINATOR, solving, "scatter", frame)
    job = bench()
    play(job)
    assert job.accused() == {COORDINATOR}
    assert job.accused(full=False) == {COORDINATOR, SHOP, TELCO}


@pytest.mark.usefixtures("word_bits")
def test_a_coordinator_that_overlooks_a_lie_is_named_too(bench, monkeypatch):
    corrupt(monkeypatch, TELCO, *changed("B", "F2"))
    job = bench()
    with monkeypatch.context() as lax:
        lax.setattr(proofs, "check_true", lambda *_: None)
        play(job)
    assert job.history.phase is Phase.DONE
    assert job.accused() == {BANK, TELCO, COORDINATOR}


@pytest.mark.parametrize("withheld", [False, True])
def test_a_block_changed_or_withheld_afterwards(bench, withheld):
    job = bench()
    play(job)
    name = job.inbox(BANK).payload(Phase.SUBMIT, TELCO).blocks["rows"][0]
    block = job.folder / "store" / cid.text(name)
    block.unlink() if withheld else block.write_bytes(flipped(block.read_bytes()))
    assert job.accused(full=False) == job.accused() == {TELCO}


def test_a_runs_own_store_still_shows_a_block_that_the_disk_changed(bench):
    job = bench()
    job.stores = [FolderStore(job.folder / "store", private=True)]
    play(job)
    inbox = job.inbox(COORDINATOR)
    name = inbox.payload(Phase.SUBMIT, TELCO).blocks["sums"][0]
    block = job.folder / "store" / cid.text(name)
    block.write_bytes(flipped(block.read_bytes()))
    with pytest.raises(MemberFault, match="fails to decrypt"):
        inbox.read(Phase.SUBMIT, TELCO, "sums", bytes)


def test_an_honest_refusal_says_who_stopped_and_accuses_nobody(bench, tables):
    more = pd.DataFrame(np.random.default_rng(0).normal(size=(407, 97))).add_prefix("more")
    tables[SHOP] = tables[SHOP].join(more)
    job = bench(tables)
    play(job)
    audit = job.audit()
    assert (audit.ok, audit.status, audit.stopped_by) == (False, "Failed", [job.addresses[SHOP]])
    assert job.accused() == set()


def test_a_liar_that_complains_first_frames_nobody(bench, monkeypatch):
    corrupt(monkeypatch, TELCO, *LIES["false digest of rows"][1])
    honest = labels.check_alignment

    def only_the_liar(*given):
        return honest(*given) if acting.seat == TELCO else None

    monkeypatch.setattr(labels, "check_alignment", only_the_liar)
    job = bench()
    play(job)
    assert job.history.complaint.sender == TELCO and job.accused() == {TELCO}
