"""Crashes, silence and broken payloads, with the agents in one process."""

import errno
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO, Crash, acting, corrupt
from fedlda import InputError, JobFailed
from fedlda.agents.folder import Folder, open_folder
from fedlda.agents.member import Member
from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason, Refusal
from fedlda.files import written_aside
from fedlda.jobs.history import History
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger.ledger import Ledger
from fedlda.protocol import join, matching, publish, submit
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.shapes import Shape, Shapes, read_shape
from fedlda.protocol.sums import InitiatorSums, read_sums
from fedlda.store import writing
from fedlda.store.blocks import put
from fedlda.wire import manifest, messages
from fedlda.wire.manifest import Link, Manifest, Section
from fedlda.wire.sections import Draft
from helpers import assert_same_up_to_sign, people, pooled


def crash_once_at(monkeypatch, crashed, owner, name, phase_of, after):
    honest = getattr(owner, name)

    def crashing(*arguments):
        point = (acting.seat, phase_of(*arguments), name, after)
        value = honest(*arguments) if after else None
        if point not in crashed:
            crashed.add(point)
            raise Crash
        return value if after else honest(*arguments)

    monkeypatch.setattr(owner, name, crashing)


def test_every_agent_crashes_around_every_post(bench, monkeypatch):
    job, crashed, journalled = bench(joint=True), set(), Counter()
    honest = Folder.journal

    def counting(folder, phase, entry):
        journalled[acting.seat, phase] += 1
        honest(folder, phase, entry)

    monkeypatch.setattr(Folder, "journal", counting)
    for after in (False, True):
        crash_once_at(monkeypatch, crashed, Member, "reach", lambda _, phase: phase, after)
        crash_once_at(monkeypatch, crashed, Folder, "journal", lambda _, phase, e: phase, after)
        crash_once_at(monkeypatch, crashed, Ledger, "post", lambda *given: given[3], after)
    job.play()

    posts = job.history.posts
    assert job.history.phase is Phase.DONE
    assert {(seat, phase) for seat, phase, name, _ in crashed if name == "post"} == set(journalled)
    assert len(journalled) == len(posts) == 22
    assert set(journalled.values()) == {1}
    # No abandoned attempt left a manifest, with which its blocks could be opened.
    assert len(list((job.folder / "store").glob("bafy*"))) == sum(
        bool(p.cid) for p in posts.values()
    )
    assert len(job.provider.record().blocks) == 2 + len(posts)
    assert_same_up_to_sign(job.whole(400), pooled(*people()))
    assert job.audit().ok


def test_a_journalled_post_is_not_sent_after_other_posts_than_it_was_made_from(bench, monkeypatch):
    job, crashed = bench(), {(seat, phase, "post", False) for seat in range(5) for phase in Phase}
    crashed.remove((COORDINATOR, Phase.MATCH, "post", False))
    crash_once_at(monkeypatch, crashed, Ledger, "post", lambda *given: given[3], after=False)
    whole = len(crashed) + 1
    corrupt(
        monkeypatch, COORDINATOR, History, "digest_before", lambda d, *_: d * (len(crashed) < whole)
    )
    assert "no longer holds" in str(job.play()[COORDINATOR])
    assert (job.history.stage, job.accused()) == (Phase.MATCH, set())


def test_a_finished_agent_can_be_run_again(bench):
    job = bench()
    first = job.play()
    (job.out(SHOP) / "reduced.parquet").unlink()
    assert job.act(SHOP).summary == first[SHOP].summary
    assert_same_up_to_sign(job.whole(400), pooled(*people()))


@pytest.mark.parametrize("column", ["id", "x1", "y"])
def test_a_changed_input_is_refused_and_the_job_can_go_on(bench, monkeypatch, column):
    job = bench()
    with monkeypatch.context() as patch:
        crash_once_at(patch, set(), Ledger, "post", lambda *given: given[3], after=True)
        with pytest.raises(Crash):
            job.act(BANK)
    original = job.frames[BANK].copy()
    job.frames[BANK].loc[3, column] = "another" if column == "id" else 7
    with pytest.raises(InputError, match="input has changed"):
        job.act(BANK)
    job.frames[BANK] = original
    job.play()
    assert job.history.phase is Phase.DONE


def test_a_folder_serves_one_agent_of_one_member_in_one_job(bench, tmp_path, stack):
    job = bench()
    job.play()

    def refusal(path, history, seat):
        with pytest.raises(InputError) as caught, open_folder(path, history, seat):
            pass
        return caught.value.message

    assert "another member" in refusal(job.out(SHOP), job.history, TELCO)
    assert "another folder" in refusal(tmp_path / "new", job.history, SHOP)
    assert "another job" in refusal(job.out(SHOP), replace(job.history, origin="0x1"), SHOP)
    assert "other files" in refusal(tmp_path / "store", replace(job.history, posts={}), SHOP)
    stack.enter_context(open_folder(job.out(SHOP), job.history, SHOP))
    assert "Another agent" in refusal(job.out(SHOP), job.history, SHOP)


def test_a_member_that_never_joins_is_reported_and_not_accused(bench):
    job = bench()
    ended = job.play(absent=[TELCO])
    for error in ended[:TELCO] + ended[TELCO + 1 :]:
        assert isinstance(error, JobFailed)
        assert [seat for seat in range(5) if job.addresses[seat] in str(error)] == [TELCO]
    assert job.ledger.phase(job.number) is Phase.FAILED
    audit = job.audit()
    assert not audit.ok and audit.stopped_by == [job.addresses[TELCO]]
    assert job.accused() == set() and "Not joining is no fault" in audit.describe()


def test_a_complaint_of_a_member_that_never_joined_names_only_its_sender(bench):
    job = bench()
    job.ledger.complain(job.accounts[BANK], job.history.job, [TELCO], Reason.MALFORMED)
    named = [address for check in job.audit(full=False).checks for address in check.accused]
    assert named == [job.addresses[BANK]]


def test_a_member_that_goes_quiet_after_the_result_leaves_it_disputed(bench, monkeypatch):
    def leave(*_):
        raise InputError("gone")

    corrupt(monkeypatch, SHOP, publish, "read_result", leave)
    job = bench()
    ended = job.play(stalls=SHOP)
    assert job.history.phase is job.ledger.phase(job.number) is Phase.DISPUTED
    assert job.addresses[SHOP] in str(ended[BANK])
    assert (job.out(BANK) / "reduced.parquet").exists()


def test_no_shared_rows_end_the_job_at_once(bench, tables):
    tables[TELCO]["id"] = "other" + tables[TELCO]["id"]
    job = bench(tables, timeout=3600)
    ended = job.play()
    assert all(isinstance(error, Refusal) and "0 of its 407" in str(error) for error in ended[:3])
    assert all("no shared rows" in str(error) for error in ended[3:])
    assert job.history.complaint.accused == ()


def tampered(edit):
    """Changes the shop's finished Submit payload."""

    def change(root, store, finished, _):
        if not finished or "rows" not in (found := manifest.decode(finished, Manifest)).sections:
            return root
        edited = edit(store, found.sections["rows"])
        if isinstance(edited, bytes):
            return edited
        changed = Manifest(1, found.sections | {"rows": edited})
        return put(store, cid.DAG_CBOR, manifest.encode(changed))

    return writing, "release", change


def with_block(edit):
    def change(store, part):
        block = edit(store.get(part.links[0].target, 1 << 20, 1))
        return structs.replace(part, links=[Link(put(store, cid.RAW, block))])

    return tampered(change)


NOWHERE = cid.of(cid.RAW, b"never stored")
BROKEN = {
    "missing manifest": (tampered(lambda *_: cid.of(cid.DAG_CBOR, b"")), Reason.UNAVAILABLE),
    "missing block": (
        tampered(lambda _, p: structs.replace(p, links=[Link(NOWHERE)])),
        Reason.UNAVAILABLE,
    ),
    "not a CID": (tampered(lambda *_: bytes(36)), Reason.MALFORMED),
    "not a manifest": (
        tampered(lambda store, _: put(store, cid.DAG_CBOR, b"\xff")),
        Reason.MALFORMED,
    ),
    "truncated block": (with_block(lambda block: block[:-9]), Reason.MALFORMED),
    "oversized block": (with_block(lambda block: block * 60), Reason.MALFORMED),
    "oversized part": (tampered(lambda _, p: structs.replace(p, size=2**50)), Reason.MALFORMED),
    "wrong shape": (tampered(lambda _, p: structs.replace(p, size=p.size - 64)), Reason.MALFORMED),
    "auditor left out": (
        tampered(lambda _, p: structs.replace(p, keys=p.keys[:1])),
        Reason.MALFORMED,
    ),
    "one block twice": (
        tampered(lambda _, p: structs.replace(p, size=2 * p.stride, links=2 * p.links)),
        Reason.MALFORMED,
    ),
    "undecryptable": (with_block(lambda block: block[::-1]), Reason.UNDECRYPTABLE),
    "junk sums": ((submit, "send_sums", lambda *_: Draft({"sums": b"junk"})), Reason.MALFORMED),
    "junk tags": (
        (matching, "send_tags", lambda *_: Draft({"tags": bytes(33), "waiver": b"0"})),
        Reason.MALFORMED,
    ),
    "zero key": ((join, "send_key", lambda *_: Draft(words=(bytes(32),))), Reason.MALFORMED),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_payload_gets_a_complaint_that_names_its_sender(bench, monkeypatch, name):
    lie, reason = BROKEN[name]
    corrupt(monkeypatch, SHOP, *lie)
    job = bench()
    ended = job.play()
    complaint = job.history.complaint
    assert (complaint.accused, complaint.reason) == ((SHOP,), reason)
    assert job.addresses[SHOP] in str(ended[AUDITOR])
    assert job.accused() == {SHOP}


def test_a_payload_replayed_from_another_job(bench, monkeypatch):
    job = bench()
    job.play()
    old = job.history.posts[Phase.SUBMIT, SHOP].cid
    job.again()
    corrupt(monkeypatch, SHOP, *tampered(lambda *_: old))
    job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.accused) == (COORDINATOR, (SHOP,))
    assert complaint.reason is Reason.UNDECRYPTABLE


def test_a_failed_write_leaves_the_old_file_and_no_scratch(tmp_path):
    (tmp_path / "result").write_text("whole")
    for error in (OSError(errno.ENOSPC, "full"), KeyboardInterrupt()):
        with pytest.raises(type(error)), written_aside(tmp_path / "result") as scratch:
            scratch.write_text("hal")
            raise error
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("result", "whole")]


JOB = Job(1, "contract", 1, ("a", "b", "c"), 2, Terms(label_sets=2))
SHAPES = Shapes(JOB.terms, 30, [Shape(1, 1, 1, 2)] * 2)


def initiators_sums():
    me, masks = Identity(JOB, 0, bytes(32)), Masks(b"", [bytes(32)] * 2, {1: bytes(32)})
    prepared = Preparation([], None, 30, np.eye(1), np.eye(1))
    plan, labels = submit.plan_submit(me, SHAPES, masks, prepared), np.ones((2, 30), np.uint64)
    _, products = submit.mask_block(plan, 0, submit.to_ring(plan, 0, np.ones((30, 1))), labels)
    return submit.send_sums(me, plan, prepared, products).messages["sums"]


RESULT = publish.Result(
    bytes(16), [1.0], [1.0], 0.0, False, 0.0, 0, publish.Worth(bytes(80), 0), [1.0, 1.0], b"", b""
)


def read_salted_result(body):
    salted = publish.Salted(bytes(32), body)
    return publish.read_result(
        JOB, SHAPES, salted.digest(JOB, publish.Result), messages.encode(salted)
    )


DECODERS = {
    "manifest": (
        manifest.encode(
            Manifest(1, {"rows": Section(9, 28800, bytes(4), [(3, b"key")], [Link(NOWHERE)])})
        ),
        lambda data: [
            manifest.targets(part.links, part.layout.blocks)
            for part in manifest.decode(data, Manifest).sections.values()
        ],
    ),
    "shape": (messages.encode(Shape(2, 3, 3, 2)), lambda data: read_shape(JOB.terms, 30, 0, data)),
    "sums": (initiators_sums(), lambda data: read_sums(SHAPES, 0, InitiatorSums, data)),
    "tags": (np.arange(6, dtype=np.uint64).tobytes(), matching.read_tags),
    "result": (messages.encode(RESULT), read_salted_result),
}


@pytest.mark.parametrize("name", DECODERS)
@settings(max_examples=400)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 2999), st.integers(0, 3), st.binary(max_size=4)), max_size=4
    )
)
def test_a_decoder_gives_a_value_or_a_named_fault(name, edits):
    data, decode = DECODERS[name]
    decode(data)
    for at, removed, added in edits:
        at %= len(data) + 1
        data = data[:at] + added + data[at + removed :]
    with suppress(BadPayload):
        decode(data)
    with pytest.raises(BadPayload):
        decode(DECODERS[name][0] + b"\0")
