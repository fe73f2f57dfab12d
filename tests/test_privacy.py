"""Each secret is looked for where it must not be, and found where it may be."""

import numpy as np
import pytest

from bench import AUDITOR, BANK, COORDINATOR, SHOP, TELCO
from fedlda.crypto.sealing import ContentKey
from fedlda.errors import BadPayload
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.maths.ring import to_floats
from fedlda.protocol import labels as label_step
from fedlda.wire import sections
from helpers import people, run_cli, scatters, split, write_csvs


def test_no_id_or_name_leaves_its_owner(tmp_path, tables):
    secrets = {"wangxiaoming", "secretcolumn", "secretclass"}
    for frame in tables:
        frame["id"] = "wangxiaoming" + frame["id"]
        frame.columns = [name.replace("x", "secretcolumn") for name in frame.columns]
    tables[0]["y"] = "secretclass" + tables[0]["y"].astype(str)
    out = tmp_path / "out"
    log = run_cli(write_csvs(tmp_path, tables), out, "--joint").output

    def found_in(*places):
        files = [path for place in places for path in (out / place).rglob("*") if path.is_file()]
        data = b"".join(path.read_bytes() for path in files)
        return {s for s in secrets if s.encode() in data or s.encode().hex().encode() in data}

    assert found_in("members/bank") == secrets
    assert found_in("members/shop") == secrets - {"secretclass"}
    assert found_in("chain", "store", "members/coordinator", "members/auditor") == set()
    assert "wangxiaoming" not in log
    secrets_kept = list(out.rglob("secret.json"))
    assert {path.parent.name for path in secrets_kept} == {"coordinator", "auditor"}
    assert all(path.stat().st_mode & 0o077 == 0 for path in secrets_kept)


def test_nothing_that_the_coordinator_opens_holds_a_name(bench, tables):
    for frame in tables:
        frame["id"] = "wangxiaoming" + frame["id"]
    tables[0]["y"] = "wangxiaoming" + tables[0]["y"].astype(str)
    tables[1] = tables[1].rename(columns={"x4": "wangxiaoming"})
    job = bench(tables)
    job.play()
    inbox, opened = job.inbox(COORDINATOR), []
    for post in (post for post in job.history.posts.values() if post.cid):
        payload = inbox.payload(post.phase, post.sender)
        for name, part in payload.manifest.sections.items():
            if COORDINATOR in dict(part.keys):
                opened.append(bytearray(part.size))
                payload.stream(inbox.me, name, part.layout).read_into(0, memoryview(opened[-1]))
    assert len(opened) == 26
    assert not any(b"wangxiaoming" in data for data in opened)


def test_who_can_open_what(bench):
    job = bench(joint=True)
    job.play()

    def readers(phase, sender, name):
        """Every member tries every wrapped key, whomever it is addressed to."""
        part = job.inbox(BANK).payload(phase, sender).manifest.sections[name]
        context, able = sections.context(job.history.job, phase, sender, name), set()
        for seat in range(5):
            for _, wrapped in part.keys:
                try:
                    ContentKey.unwrap(
                        wrapped, job.inbox(seat).me.private_key, context, part.key_hash
                    )
                except BadPayload:
                    continue
                able.add(seat)
        return able

    assert readers(Phase.MASKS, SHOP, "seed") == {BANK, SHOP, TELCO}
    assert readers(Phase.TAGS, SHOP, "tags") == {COORDINATOR, AUDITOR}
    assert readers(Phase.LABELS, BANK, "labels") == {SHOP, TELCO}
    assert readers(Phase.SUBMIT, SHOP, "rows") == {COORDINATOR, AUDITOR}
    assert readers(Phase.SUBMIT, BANK, "sums") == {COORDINATOR, AUDITOR}
    assert readers(Phase.SOLVE, COORDINATOR, "centroids") == {BANK, COORDINATOR, AUDITOR}
    assert readers(Phase.SOLVE, COORDINATOR, "working") == {COORDINATOR, AUDITOR}
    assert readers(Phase.REDUCE, SHOP, "part") == {BANK}


def looks_uniform(words):
    """Unmasked values are small, so their top byte is 0 or 255."""
    return np.isin(words >> np.uint64(56), [0, 255]).mean() < 0.03


def test_rows_labels_and_parts_are_masked_for_those_who_can_open_them(bench):
    job = bench(joint=True)
    job.play()
    coordinator, shop, bank = (job.inbox(seat) for seat in (COORDINATOR, SHOP, BANK))
    assert looks_uniform(coordinator.matrix(Phase.SUBMIT, SHOP, "rows", 24).row_block(0)[:4])
    assert all(
        map(looks_uniform, np.split(shop.matrix(Phase.LABELS, BANK, "labels", 9).row_block(0), 3))
    )
    one, other = (
        bank.read(Phase.REDUCE, seat, "part", lambda data: np.frombuffer(data, np.uint64))
        for seat in (SHOP, TELCO)
    )
    assert looks_uniform(one)
    assert not looks_uniform(one + other)


@pytest.mark.parametrize(("clear_labels", "least", "most"), [(True, 200, 200), (False, 30, 70)])
def test_picking_the_set_that_ones_own_columns_separate_best(clear_labels, least, most):
    values, labels = people(300, 4)
    members = ("a", "b", "c")
    job = Job(1, "contract", 1, members, 2, Terms(label_sets=4, clear_labels=clear_labels))
    total = sum(scatters(values, labels))
    wins = 0
    for trial in range(200):
        initiator = Identity(job, 0, trial.to_bytes(32))
        sets, codes = label_step.label_sets(initiator, labels.astype(np.uint8), 3)
        seen = to_floats(label_step.label_block(sets, 0, codes)).reshape(4, 3, -1)
        guesses = [scatters(values, one.argmax(axis=0))[1] for one in seen]
        pick = np.argmax([np.trace(np.linalg.solve(total, between)) for between in guesses])
        wins += pick == label_step.opening_of(initiator).position
    assert least <= wins <= most  # chance is 50


def test_two_jobs_on_one_table_share_no_block(tmp_path):
    files = write_csvs(tmp_path, split(*people()))
    for out in ("a", "b"):
        run_cli(files, tmp_path / out)
    a, b = ({path.name for path in (tmp_path / out / "store").iterdir()} for out in "ab")
    assert a and not a & b
