"""Fixed vectors for the keys, commitments and messages of formats 2 and 3.

Members on different releases must compute the same bytes. If this fails, the format has changed,
and needs a new version; the vectors are never regenerated to make it pass.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from scipy.linalg import hadamard

from fedlda.crypto import cid, keys, tags
from fedlda.crypto.sealing import ContentKey
from fedlda.encoding.bands import FINEST, Bands
from fedlda.encoding.entries import REASON_BYTES
from fedlda.encoding.features import Feature
from fedlda.encoding.model import Model
from fedlda.format2 import solve
from fedlda.format2 import submit as format2
from fedlda.format2.job import Job2
from fedlda.format2.shapes import Shapes2
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms, encode_method
from fedlda.protocol import (
    asking,
    join,
    labels,
    listing,
    lookup,
    masks,
    matching,
    parts,
    proofs,
    publish,
    submit,
    unmask,
)
from fedlda.protocol.preparation import Preparation
from fedlda.protocol.shapes import Shape, Shapes
from fedlda.protocol.solve import solve as solve_now
from fedlda.protocol.sums import InitiatorSums, ParticipantSums, read_sums
from fedlda.wire import manifest, messages, sections
from helpers import read_json

TESTS = Path(__file__).parent
ROWS, PARTIES = 64, range(3)
TERMS = Terms(epsilon=4.0, joint=True, holdout=0.25)
ADDRESSES = tuple(f"0x{seat:040}" for seat in range(5))


def in_format_2(me, plan, prepared, products):
    """Nobody writes this message now. Its matrices are today's, in a dictionary."""
    sums = submit.blind_sums(me, plan, prepared, products)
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
    return messages.encode(format2.Sums(plain, sums.opening if leads else None))


class Found(dict):
    def note(self, name, draft):
        self.update({f"{name}: word {i}": word for i, word in enumerate(draft.words)})
        self.update({f"{name}: {section}": bytes(data) for section, data in draft.messages.items()})
        return draft

    def check(self, file, weights):
        """Long values are kept as their hashes."""
        fixed = read_json(TESTS / file)
        assert weights.ravel().tolist() == pytest.approx(fixed.pop("noisy W"), rel=1e-7)
        assert fixed == {
            name: (data if len(data) <= 32 else hashlib.sha256(data).digest()).hex()
            for name, data in self.items()
        }


def members_of(job):
    return [Identity(job, seat, bytes([seat]) * 32) for seat in job.seats]


def play_to_solve(found, job, kind, encode, read):
    """One job's pure steps, on rows that floats hold exactly."""
    members, note = members_of(job), found.note
    found["job id"] = job.id
    public = [note(f"join {me.seat}", join.send_key(me)).words[0] for me in members]
    pairs = [masks.pair_secrets(members[e], public) for e in PARTIES]
    sent = [note(f"masks {e}", masks.commit_masks(members[e], pairs[e])) for e in PARTIES]
    seeds, words = [one.messages["seed"] for one in sent], [one.words for one in sent]
    agreed = [masks.check_masks(members[e], pairs[e], seeds, words) for e in PARTIES]

    ids = b"".join(b"person %03d" % number for number in range(ROWS + 8))
    hashed = tags.cmac_all(agreed[0].tag_key, ids, np.full(ROWS + 8, 10))
    own, held_out = matching.sort_tags(hashed, np.ones(ROWS + 8, bool)), np.arange(ROWS + 8) < 8
    for e in (0, 1):
        note(f"tags {e}", matching.send_tags(members[e], own, held_out, waives=True))
    chosen = matching.seeds_of(members[3])
    match = matching.match([own.tags] * 3, held_out[own.rows], False, chosen.order)
    note("match", matching.send_match(members[3], match))
    alignment = matching.align(members[1], own, None, match.extent, match.indices[1])

    stated = [Shape(2, 2, 2, 0 if e else 2, alignment.digest) for e in PARTIES]
    shapes, classes = kind(TERMS, ROWS, stated), (np.arange(ROWS) % 3 == 0).astype(np.uint8)
    position = note("labels", labels.send_shape(members[0], stated[0])).words[0]
    sets, codes = labels.label_sets(members[0], classes, 2)
    found["label sets"] = (padded := labels.label_block(sets, 0, codes)).tobytes()

    prepared, received, sums = Preparation([], None, ROWS, np.eye(2), np.eye(2)), [], []
    for e in PARTIES:
        plan = submit.plan_submit(members[e], shapes, agreed[e], prepared)
        rows = submit.to_ring(plan, 0, hadamard(ROWS, float)[:, 1 + 2 * e : 3 + 2 * e])
        block, products = submit.mask_block(
            plan, 0, rows, padded if e else submit.indicators(classes, 2)
        )
        found[f"rows {e}"] = block.tobytes()
        message = found[f"submit {e}: sums"] = encode(members[e], plan, prepared, products)
        received.append(block)
        sums.append(read(shapes, e, ParticipantSums if e else InitiatorSums, message))
    sums = unmask.Submitted(sums[0], {e: sums[e] for e in job.participants})
    plan = unmask.plan_unmask(job, shapes, position, sums)
    scatter = unmask.unmask(job, plan, sums, unmask.multiply_block(plan, 0, received))
    found["scatter digest"] = scatter.digest

    key = ContentKey(bytes(32), sections.context(job, Phase.SUBMIT, 1, "rows"))
    found |= {"key hash": key.digest, "block": key.seal(5, memoryview(b"row"))}
    link = manifest.Link(cid.of(cid.RAW, found["block"]))
    section = manifest.Section(3, manifest.CHUNK_BYTES, key.digest, [(3, b"wrapped")], [link])
    found["manifest"] = manifest.encode(manifest.Manifest(1, {"rows": section}))
    found["mask of a later block"] = keys.expand(bytes(32), (4,), 9).tobytes()
    return SimpleNamespace(
        agreed=agreed, own=own, alignment=alignment, shapes=shapes, scatter=scatter, seeds=chosen
    )


def test_the_vectors_of_format_2():
    job, found = Job2(7, "0x" + "c0" * 20, 3, ADDRESSES, 3, TERMS), Found()
    members, method = members_of(job), {name: getattr(TERMS, name) for name in job.method}
    found["method"] = msgspec.json.encode({"version": 2, **method})
    played = play_to_solve(found, job, Shapes2, in_format_2, format2.read_sums)
    del found["match: coverage"]  # format 2 has none
    weights = solve.solve(played.shapes, played.scatter, played.seeds.noise).projection.scalings

    def salted(name, message):
        wrapped = publish.Salted(members[3].key(f"{name} salt"), messages.encode(message))
        found[f"solve: {name}"] = messages.encode(wrapped)
        return wrapped.digest(job, type(message))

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
        contract=job.contract,
        result_hash=f"0x{result_hash.hex()}",
        seat=1,
        ranks=(2, 2, 2),
        components=1,
        ids=("id",),
        exact_ids=False,
        features=[Feature("x", "number", 0.5, weights=(2.0,))],
        steps=(0.25,),
        salt=members[1].key("model salt"),
    )
    part, known = np.arange(ROWS + 8.0)[:, None], np.ones(ROWS + 8, bool)
    sent = {
        "part": parts.masked(members[1], played.agreed[1], part / model.steps * FINEST).tobytes(),
        "known": parts.say_known(job, known, played.alignment),
    }
    found.note("reduce", sections.Draft(sent, parts.confirm(model).words))
    found.check("vectors.json", weights)


def test_the_vectors_of_format_3():
    terms, found = replace(TERMS, nonce="5a" * 16), Found()
    job = Job(7, "0x" + "c0" * 20, 3, ADDRESSES, 3, terms)
    members, found["method"] = members_of(job), encode_method(terms)
    played = play_to_solve(
        found, job, Shapes, lambda *it: submit.send_sums(*it).messages["sums"], read_sums
    )
    solution = solve_now(played.shapes, played.scatter, [1.0] * 3, played.seeds.noise)

    own, bands = played.own, Bands((0.5,), (1.0,), (0.0,))
    steps = bands.cut(np.linspace(-8, 8, ROWS + 8)[:, None])
    entries = np.hstack([steps.view(np.uint8), np.ones((ROWS + 8, REASON_BYTES), np.uint8)])
    offer = listing.Offer(bytes(32), ["late bills"], bands, 0.5)
    listed = found.note("listing", listing.send_listing(played.agreed[1], own, entries, offer, 50))
    header = listing.read_header(50, listed.messages["header"])
    sealed = listing.read_entries(ROWS + 8, header.width, bytes(listed.messages["entries"]))
    listings, wanted = [listing.Listing(header, own.tags, sealed)] * 2, own.tags[::9].copy()
    wanted[0] += np.uint64(1)  # nobody's
    answers = lookup.answer(job, listings, wanted)
    found.note("statement", lookup.send_statement(job, [header] * 2, answers))

    signer = asking.Signer(members[0])
    found.note("live tags", signer.introduce())
    request = signer.sign(asking.Request(wanted.tobytes()))
    channel = asking.Channel.of(members[0], [found[f"join {seat}: word 0"] for seat in job.seats])
    found |= {"ask": request.digest(job), "sealed ask": channel.seal(bytes(12), request)}
    found["close"] = asking.Request(b"", closes=True).digest(job)
    found.check("vectors3.json", solution.projection.scalings)
