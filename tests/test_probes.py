"""Participant 1 witnesses the label sets, and must learn no label from the length check."""

import numpy as np
import pytest
from msgspec import structs

from fedlda.crypto.keys import commit
from fedlda.errors import MemberFault
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.terms import Terms
from fedlda.maths.ring import from_floats
from fedlda.protocol import labels, proofs, submit, unmask
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.shapes import Shape, Shapes

ROWS, TRIALS = 64, 100
JOB = Job(1, "contract", 1, ("a", "b", "c"), 2, Terms(epsilon=4))
SHAPES = Shapes(JOB.terms, ROWS, [Shape(1, 1, 1, 2), Shape(1, 1, 1, 0)])
PREPARED = Preparation([], None, ROWS, np.eye(1), np.eye(1))


def passes(trial, classes, witness):
    """The steps from Labels to the checks. `witness` gives the sums that participant 1 sends."""
    members = [Identity(JOB, seat, commit("secret", trial, seat)) for seat in range(2)]
    seeds = [me.key("mask seed") for me in members]
    sets, codes = labels.label_sets(members[0], classes, 2)
    seen = submit.indicators(classes, 2), labels.label_block(sets, 0, codes)
    blocks, sums = [], []
    for me in members:
        masks = Masks(b"", seeds, {1 - me.seat: bytes(32)})
        plan = submit.plan_submit(me, SHAPES, masks, PREPARED)
        column = (-1.0) ** (np.arange(ROWS)[:, None] >> me.seat)
        block, products = submit.mask_block(plan, 0, submit.to_ring(plan, 0, column), seen[me.seat])
        blocks.append(block)
        sums.append(submit.blind_sums(me, plan, PREPARED, products))
    sent = unmask.Submitted(sums[0], {1: witness(sums[1], plan, products)})
    checking = unmask.plan_unmask(JOB, SHAPES, sent.initiator.opening.commitment(JOB), sent)
    try:
        unmask.unmask(JOB, checking, sent, unmask.multiply_block(checking, 0, blocks))
    except MemberFault as fault:
        assert "too long" in fault.message
        return False
    return True


def labels_read():
    """It knows every label but one, and sets that class's probes a hair under the limit."""
    right = 0
    for trial in range(TRIALS):
        classes = np.random.default_rng(trial).integers(2, size=ROWS, dtype=np.uint8)
        others = submit.indicators(classes, 2)
        others[:, 0] = 0

        def at_the_limit(sums, plan, products, others=others):
            claim, probes = plan.claims.labels, plan.challenges["labels"].probes(0, ROWS)
            pushes, wanted = probes[:, 0].view(np.int64), np.zeros((proofs.PROBES, 2))
            probe = np.flatnonzero(pushes)[0]
            wanted[probe, 1] = pushes[probe] * np.floor(np.sqrt(160) * claim.ring.length)
            offset = np.tile(probes @ others.T - from_floats(wanted), JOB.terms.label_sets)
            false = products.QR["labels"] + proofs.probe_blind(plan.masks, claim) + offset
            return structs.replace(sums, QR=sums.QR | {"labels": false})

        right += passes(trial, classes, at_the_limit) == (classes[0] == 0)
    return right / TRIALS


def test_the_length_check_tells_its_witness_no_label():
    assert labels_read() == pytest.approx(0.5, abs=0.15)


def test_it_would_tell_them_all_without_the_initiators_noise(monkeypatch):
    monkeypatch.setattr(proofs, "probe_noise", lambda *_: np.uint64(0))
    assert labels_read() == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_honest_labels_pass_even_if_both_noises_are_at_their_worst(monkeypatch, sign):
    def worst(_, claim):
        length = claim.ring.length * (claim.name == "labels")
        noise = from_floats(np.full((proofs.PROBES, claim.probed), sign * length))
        return noise if next(turns) else -noise

    turns = iter([False, False, True, True])  # the initiator's two draws, then the witness's
    monkeypatch.setattr(proofs, "probe_noise", worst)
    assert passes(0, (np.arange(ROWS) % 3 == 0).astype(np.uint8), lambda sums, *_: sums)
