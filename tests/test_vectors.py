"""Fixed vectors for the keys, commitments and messages of format 2.

Members on different releases must compute the same bytes. If this fails, the format has changed,
and needs a new version; `vectors.json` is never regenerated to make it pass.
"""

import hashlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from scipy.linalg import hadamard

from fedlda.crypto import cid, keys, tags
from fedlda.crypto.sealing import ContentKey
from fedlda.encoding.bands import FINEST
from fedlda.encoding.features import Feature
from fedlda.encoding.model import Model
from fedlda.format2 import solve
from fedlda.format2.job import Job2
from fedlda.format2.shapes import Shapes2
from fedlda.format2.submit import Sums, read_sums
from fedlda.jobs.identity import Identity
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.protocol import join, labels, masks, matching, parts, proofs, publish, submit, unmask
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.shapes import Shape
from fedlda.protocol.sums import InitiatorSums, ParticipantSums
from fedlda.wire import manifest, messages, sections
from helpers import read_json

VECTORS = Path(__file__).with_name("vectors.json")
ROWS, PARTIES = 64, range(3)
TERMS = Terms(epsilon=4.0, joint=True, holdout=0.25)
JOB = Job2(7, "0x" + "c0" * 20, 3, tuple(f"0x{seat:040}" for seat in range(5)), 3, TERMS)
MEMBERS = [Identity(JOB, seat, bytes([seat]) * 32) for seat in JOB.seats]


def in_format_2(sums, plan):
    """Nobody writes this message now. Its matrices are today's, in a dictionary."""
    leads = isinstance(sums, InitiatorSums)
    matrices = {"K": sums.K, "root": sums.root, **{f"V {f}": it for f, it in sums.V.items()}}
    if leads:
        matrices |= {"Y'F": sums.YF, "counts": sums.counts}
        matrices |= {f"C {f}": it for f, it in sums.C.items()}
    else:
        matrices["G"] = sums.G
    (matrices["B"],) = sums.B.values()
    for name in ("F0", "F1", "F2", "labels", "cross"):
        matrices |= {
            f"{s} {name}": it[name] for s, it in (("M", sums.M), ("N", sums.N)) if name in it
        }
    for name in sums.QR:
        matrices |= {f"Q'R {name}": sums.QR[name], f"seed {name}": sums.seeds[name]}
    if leads:
        blinds = np.hsplit(proofs.probe_blind(plan.masks, plan.claims.labels), TERMS.label_sets)
        matrices["probe blind"] = blinds[sums.opening.position]  # with no noise of the initiator's
    elif sums.totals.size:
        matrices["1'L"] = sums.totals
    plain = {name: memoryview(it).tobytes() for name, it in matrices.items()}
    return messages.encode(Sums(plain, sums.opening if leads else None))


def played():
    """One job's pure steps, on rows that floats hold exactly."""
    method = {"version": 2, **{name: getattr(TERMS, name) for name in JOB.method}}
    found = {"job id": JOB.id, "method": msgspec.json.encode(method)}

    def note(name, draft):
        found.update({f"{name}: word {i}": word for i, word in enumerate(draft.words)})
        found.update(
            {f"{name}: {section}": bytes(data) for section, data in draft.messages.items()}
        )
        return draft

    public = [note(f"join {me.seat}", join.send_key(me)).words[0] for me in MEMBERS]
    pairs = [masks.pair_secrets(MEMBERS[e], public) for e in PARTIES]
    sent = [note(f"masks {e}", masks.commit_masks(MEMBERS[e], pairs[e])) for e in PARTIES]
    seeds, words = [one.messages["seed"] for one in sent], [one.words for one in sent]
    agreed = [masks.check_masks(MEMBERS[e], pairs[e], seeds, words) for e in PARTIES]

    ids = b"".join(b"person %03d" % number for number in range(ROWS + 8))
    hashed = tags.cmac_all(agreed[0].tag_key, ids, np.full(ROWS + 8, 10))
    own, held_out = matching.sort_tags(hashed, np.ones(ROWS + 8, bool)), np.arange(ROWS + 8) < 8
    for e in (0, 1):
        note(f"tags {e}", matching.send_tags(MEMBERS[e], own, held_out, waives=True))
    chosen = matching.seeds_of(MEMBERS[3])
    match = matching.match([own.tags] * 3, held_out[own.rows], False, chosen.order)
    note("match", matching.send_match(MEMBERS[3], match))
    del found["match: coverage"]  # format 2 has none
    alignment = matching.align(MEMBERS[1], own, None, match.extent, match.indices[1])

    stated = [Shape(2, 2, 2, 0 if e else 2, alignment.digest) for e in PARTIES]
    shapes, classes = Shapes2(TERMS, ROWS, stated), (np.arange(ROWS) % 3 == 0).astype(np.uint8)
    position = note("labels", labels.send_shape(MEMBERS[0], stated[0])).words[0]
    sets, codes = labels.label_sets(MEMBERS[0], classes, 2)
    found["label sets"] = (padded := labels.label_block(sets, 0, codes)).tobytes()

    prepared, received, sums = Preparation([], None, ROWS, np.eye(2), np.eye(2)), [], []
    for e in PARTIES:
        plan = submit.plan_submit(MEMBERS[e], shapes, agreed[e], prepared)
        rows = submit.to_ring(plan, 0, hadamard(ROWS, float)[:, 1 + 2 * e : 3 + 2 * e])
        block, products = submit.mask_block(
            plan, 0, rows, padded if e else submit.indicators(classes, 2)
        )
        found[f"rows {e}"] = block.tobytes()
        message = in_format_2(submit.blind_sums(MEMBERS[e], plan, prepared, products), plan)
        found[f"submit {e}: sums"] = message
        received.append(block)
        sums.append(read_sums(shapes, e, ParticipantSums if e else InitiatorSums, message))
    sums = unmask.Submitted(sums[0], {e: sums[e] for e in JOB.participants})
    plan = unmask.plan_unmask(JOB, shapes, position, sums)
    scatter = unmask.unmask(JOB, plan, sums, unmask.multiply_block(plan, 0, received))
    found["scatter digest"] = scatter.digest
    weights = solve.solve(shapes, scatter, chosen.noise).projection.scalings

    def salted(name, message):
        wrapped = publish.Salted(MEMBERS[3].key(f"{name} salt"), messages.encode(message))
        found[f"solve: {name}"] = messages.encode(wrapped)
        return wrapped.digest(JOB, type(message))

    worth = solve.Worth(np.full((3, 4), 0.25).tobytes(), 0)
    shares = solve.Worth(np.tile([0, 0.25, 0, 0], 3).tobytes(), 0)
    hashes = (
        salted("centroids", solve.Centroids(np.ones(2).tobytes(), np.array(6.0).tobytes(), worth)),
        salted("working", solve.Working(b"digest", worth)),
    )
    result = solve.Result(np.ones(6).tobytes(), [1.0], [1.0], 0.0, False, 0.5, 0, shares, *hashes)
    result_hash = found["solve: word 0"] = salted("result", result)
    model = Model(
        version=2,
        job=3,
        contract=JOB.contract,
        result_hash=f"0x{result_hash.hex()}",
        seat=1,
        ranks=(2, 2, 2),
        components=1,
        ids=("id",),
        exact_ids=False,
        features=[Feature("x", "number", 0.5, weights=(2.0,))],
        steps=(0.25,),
        salt=MEMBERS[1].key("model salt"),
    )
    part, known = np.arange(ROWS + 8.0)[:, None], np.ones(ROWS + 8, bool)
    sent = {
        "part": parts.masked(MEMBERS[1], agreed[1], part / model.steps * FINEST).tobytes(),
        "known": parts.say_known(JOB, known, alignment),
    }
    note("reduce", sections.Draft(sent, parts.confirm(model).words))

    key = ContentKey(bytes(32), sections.context(JOB, Phase.SUBMIT, 1, "rows"))
    found |= {"key hash": key.digest, "block": key.seal(5, memoryview(b"row"))}
    link = manifest.Link(cid.of(cid.RAW, found["block"]))
    section = manifest.Section(3, manifest.CHUNK_BYTES, key.digest, [(3, b"wrapped")], [link])
    found["manifest"] = manifest.encode(manifest.Manifest(1, {"rows": section}))
    found["mask of a later block"] = keys.expand(bytes(32), (4,), 9).tobytes()
    # Long values are kept as their hashes.
    short = {
        name: (data if len(data) <= 32 else hashlib.sha256(data).digest()).hex()
        for name, data in found.items()
    }
    return short | {"noisy W": weights.ravel().tolist()}


def test_the_vectors_of_format_2():
    ours, fixed = played(), read_json(VECTORS)
    assert ours.pop("noisy W") == pytest.approx(fixed.pop("noisy W"), rel=1e-7)
    assert ours == fixed
