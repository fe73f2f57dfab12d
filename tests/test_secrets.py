"""Each secret does its job. A test here fails if that secret is removed, or used twice.

Two jobs run on the same table, and each mask is recovered as what was sent less what it hides.
"""

from collections import defaultdict
from contextlib import ExitStack

import numpy as np
import pytest

from bench import BANK, COORDINATOR, SHOP, TELCO, Bench
from fedlda.crypto.sealing import ContentKey
from fedlda.encoding.model import Model
from fedlda.errors import BadPayload
from fedlda.files import read_json
from fedlda.jobs.phases import Phase
from fedlda.protocol import labels, parts, submit, unmask
from fedlda.protocol.proofs import Claims
from fedlda.wire import messages
from fedlda.wire.manifest import BLOCK_ROWS
from helpers import people, split

BLOCKS = range(2)


def recorded(patch, owner, name, seen):
    honest = getattr(owner, name)

    def recording(*given):
        seen[name].append((value := honest(*given), *given))
        return value

    patch.setattr(owner, name, recording)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """For each job, every call of the steps below: what it gave, then what it was given."""
    frames, found = split(*people(len(BLOCKS) * BLOCK_ROWS)), []
    with ExitStack() as stack:
        job = Bench(stack, tmp_path_factory.mktemp("jobs"), frames)
        for _ in range(2):
            seen = defaultdict(list)
            with pytest.MonkeyPatch.context() as patch:
                for name in ("mask_block", "blind_sums"):
                    recorded(patch, submit, name, seen)
                recorded(patch, labels, "label_block", seen)
                recorded(patch, unmask, "plan_unmask", seen)
                job.again(joint=True, epsilon=4).play()
            models = [read_json(job.out(seat) / "model.json", Model) for seat in range(3)]
            found.append(seen | {"inbox": job.inbox(COORDINATOR), "models": models})
    return found


def assert_fresh(masks, count):
    """Uniform words, none of which comes twice, even negated."""
    assert len(masks) == count
    words = np.concatenate([mask.ravel() for mask in masks])
    assert len(np.unique(np.minimum(words, -words))) == len(words)
    assert np.isin(words >> np.uint64(56), [0, 255]).mean() < 0.03


def test_row_masks_differ_by_block_party_and_job(jobs):
    calls = [call for job in jobs for call in job["mask_block"]]
    assert_fresh([sent[: len(rows)] - rows for (sent, _), _, _, rows, _ in calls], 2 * 3 * 2)


def test_the_pad_differs_by_block_and_job(jobs):
    pads = [
        padded - np.vstack([mix.T[:, row] for mix, row in zip(sets.mixers, codes, strict=True)])
        for job in jobs
        for padded, sets, _, codes in job["label_block"]
    ]
    assert_fresh(pads, 2 * 2)


def submissions(jobs):
    """Each party's sums, its true products, and its claims by name."""
    for job in jobs:
        for sums, _, plan, _, products in job["blind_sums"]:
            yield plan.seat, sums, products, {claim.name: claim for claim in plan.claims}


def test_each_pair_has_its_own_blinds(jobs):
    """The later party's blinds are these, negated."""
    earlier = []
    for seat, sums, true, _ in submissions(jobs):
        earlier += [sums.V[peer] - true.V[peer] for peer in sums.V if peer > seat]
        earlier += [sums.C[peer] - true.C[peer] for peer in true.C]
    assert_fresh(earlier, 2 * (3 + 2))


def test_each_fold_of_each_claim_has_its_own_blind(jobs):
    blinds = [
        sent - claims[name].stacked(true.AU)
        for _, sums, true, claims in submissions(jobs)
        for name, sent in sums.M.items()
    ]
    assert_fresh(blinds, 2 * (3 + 1 + 2))


def test_probes_are_noisy_and_those_of_the_decoys_are_blinded(jobs):
    noise, blinds = [], []
    for _, sums, true, claims in submissions(jobs):
        for name, sent in sums.QR.items():
            ring, added = claims[name].ring, sent - true.QR[name]
            if name == "labels":
                blinds.append(added)
            else:
                noise += list(ring.signed(added).ravel() / ring.length)
    assert np.abs(noise).max() <= 1 and 0.5 < np.std(noise) < 0.65
    assert len(np.unique(noise)) > 0.97 * len(noise)
    assert_fresh(blinds, 2)


def test_each_claim_has_its_own_sketch_mask(jobs):
    """A is D - R J, and R is what the owner sent less its rows."""
    found = []
    for job in jobs:
        plan = job["plan_unmask"][0][0]
        blocks = {(call[1].seat, call[2]): call for call in job["mask_block"]}
        for (seat, block), ((sent, _), _, _, rows, sets) in blocks.items():
            streams = sent[len(rows) :].reshape(-1, 8, BLOCK_ROWS)
            for claim, stream in zip(
                Claims.of(plan.shapes).witnessed_by(seat), streams, strict=True
            ):
                (theirs, _), _, _, hidden, _ = blocks[next(iter(claim.widths)), block]
                mask = (theirs[: len(hidden)] - hidden)[:-4]
                mask = np.vstack([mask, -sets]) if claim.name == "labels" else mask
                found.append(stream - plan.challenges[claim.name].sketch @ mask)
    assert_fresh(found, 2 * 4 * 2)


def test_challenges_and_check_columns_are_fresh(jobs):
    plans = [call[2] for job in jobs for call in job["blind_sums"]]
    assert_fresh([one.sketch for plan in plans for one in plan.challenges.values()], 2 * 4)
    assert len(np.unique([plan.checks for plan in plans])) == 2 * 3 * 16


@pytest.mark.parametrize("seat", [BANK, SHOP, TELCO])
def test_the_rotation_is_fresh(jobs, seat):
    one, other = (
        next(call[3].whitening for call in job["blind_sums"] if call[1].seat == seat)
        for job in jobs
    )
    turn = one @ np.linalg.inv(other)
    assert np.allclose(turn @ turn.T, np.eye(4)) and not np.allclose(
        np.abs(turn), np.eye(4), atol=0.05
    )


def test_joint_masks_are_fresh(bench, monkeypatch):
    seen, job = defaultdict(list), bench()
    recorded(monkeypatch, parts, "masked", seen)
    for _ in range(2):
        job.again(joint=True).play()
    masks = [
        sent - np.rint(part * 2**28).astype(np.int64).view(np.uint64)
        for sent, me, _, part in seen["masked"]
        if me.seat == SHOP
    ]
    assert_fresh(masks, 2)


def test_tags_and_the_order_of_rows_are_fresh(jobs):
    assert_fresh([job["inbox"].tags(SHOP) for job in jobs], 2)
    for job in jobs:
        indices = job["inbox"].indices(SHOP)
        assert abs(np.corrcoef(indices, np.arange(len(indices)))[0, 1]) < 0.08


def test_seeds_and_salts_are_fresh(jobs):
    drawn = []
    for job in jobs:
        inbox, opening = job["inbox"], job["plan_unmask"][0][-1].initiator.opening
        drawn += [inbox.seeds.order, inbox.seeds.noise, opening.salt, opening.seed]
        drawn += [model.salt for model in job["models"]]
        for section in ("result", "centroids", "working"):
            data = inbox.read(Phase.SOLVE, COORDINATOR, section, bytes)
            drawn.append(messages.decode(data, dict)["salt"])
    assert len(set(drawn)) == len(drawn) == 2 * 10


def test_no_nonce_or_content_key_serves_twice(jobs):
    key, plain = ContentKey(bytes(32), b"context"), memoryview(bytes(64))
    assert key.seal(0, plain)[:64] != key.seal(1, plain)[:64]
    with pytest.raises(BadPayload):
        key.open_into(1, key.seal(0, plain), memoryview(bytearray(64)))
    keys = []
    for inbox in (job["inbox"] for job in jobs):
        for seat in (BANK, SHOP):
            payload = inbox.payload(Phase.SUBMIT, seat)
            for name, section in payload.manifest.sections.items():
                reader = payload.stream(inbox.me, name, section.layout)
                keys.append(reader.key.key)
                layout = section.layout
                numbers = [
                    n for segment in range(layout.segments) for n, _ in layout.chunks(segment)
                ]
                assert numbers == list(range(len(reader.blocks)))
    assert len(set(keys)) == len(keys) == 8
