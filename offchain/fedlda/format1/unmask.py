"""The coordinator's algebra in format 1: cancel the masks, and check what can be checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fedlda.crypto.keys import commit, derive, expand
from fedlda.errors import BadPayload, MemberFault, Reason, blaming
from fedlda.format1.messages import Opening, Sums
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.maths.arrays import Ring
from fedlda.maths.lda import Moments, is_semidefinite
from fedlda.maths.ring import cross, to_floats
from fedlda.store.reading import SectionReader
from fedlda.wire import messages

CHECK_COLUMNS = 4
type Products = dict[Any, Any]  # U_e'U_f under (e, f), and P'U_f under f


@dataclass(frozen=True)
class Shapes1:
    rows: int
    classes: int
    widths: list[int]


def multiply(
    pad_key: bytes | None, label_width: int, readers: Sequence[SectionReader], number: int
) -> Products:
    masked = [reader.row_block(number) for reader in readers]
    pairs = combinations(range(len(masked)), 2)
    products: Products = {(e, f): cross(masked[e], masked[f]) for e, f in pairs}
    if pad_key:
        pad = expand(pad_key, (label_width, masked[0].shape[1]), number)
        products |= {f: cross(pad, masked[f]) for f in range(1, len(masked))}
    return products


def check_sums(job: Job, shapes: Shapes1, sender: int, sums: Sums) -> Sums:
    leads = sender == INITIATOR
    lengths = len(sums.row_products), len(sums.label_products), len(sums.counts)
    if lengths != ((job.parties, job.parties, shapes.classes) if leads else (job.parties, 1, 0)):
        raise BadPayload(Reason.MALFORMED, "it sent the wrong number of products")
    if leads and sum(sums.counts) != shapes.rows:
        raise BadPayload(Reason.MALFORMED, "its class counts do not add up to the rows")
    return sums


def check_opening(job: Job, commitment: bytes, opening: Opening | None) -> Opening:
    if (
        opening is None
        or opening.position >= job.terms.label_sets
        or commit("position", job.id, opening.position, opening.salt) != commitment
    ):
        raise MemberFault((INITIATOR,), Reason.POSITION)
    return opening


def unmask(
    job: Job, shapes: Shapes1, opening: Opening, sent: Sequence[Sums], masked: Products
) -> tuple[Moments, bytes]:
    """The moments, and a digest of the exact sums behind them."""
    widths, classes = shapes.widths, shapes.classes
    wide = [width + CHECK_COLUMNS for width in widths]
    spans = [slice(sum(widths[:e]), sum(widths[: e + 1])) for e in job.data_parties]

    def matrix(sender: int, data: bytes, *shape: int) -> Ring:
        with blaming(sender):
            return messages.ring(data, *shape)

    def checked(block: Ring, owner: int, pair: tuple[int, int]) -> Ring:
        checks = matrix(owner, sent[owner].checks, CHECK_COLUMNS, widths[owner])
        if not np.array_equal(cross(block[:, :-CHECK_COLUMNS], checks), block[:, -CHECK_COLUMNS:]):
            raise MemberFault(pair, Reason.CROSS_CHECK)
        return block[:, :-CHECK_COLUMNS]

    products = np.empty((sum(widths), sum(widths)), np.uint64)
    for e, width in enumerate(widths):
        products[spans[e], spans[e]] = matrix(e, sent[e].row_products[e], width, width)
    for e, f in combinations(job.data_parties, 2):
        one, other = (
            matrix(a, sent[a].row_products[b], wide[e], wide[f]) for a, b in ((e, f), (f, e))
        )
        block = checked(checked(masked[e, f] - one - other, f, (e, f)).T, e, (e, f))
        products[spans[f], spans[e]], products[spans[e], spans[f]] = block, block.T

    class_sums = np.empty((classes, sum(widths)), np.uint64)
    class_sums[:, spans[0]] = matrix(0, sent[0].label_products[0], classes, widths[0])
    mixers = expand(derive(opening.seed, "decoys"), (job.terms.label_sets, classes, classes))
    mixers[opening.position] = np.eye(classes, dtype=np.uint64)
    for f in job.participants:
        shape = len(mixers) * classes, wide[f]
        block = matrix(f, sent[f].label_products[0], *shape) - masked.get(f, np.uint64(0))
        block += matrix(INITIATOR, sent[INITIATOR].label_products[f], *shape)
        groups = np.stack(np.split(checked(block, f, (INITIATOR, f)), len(mixers)))
        class_sums[:, spans[f]] = true = groups[opening.position]
        if not job.terms.clear_labels and not np.array_equal(groups, mixers.mT @ true):
            raise MemberFault((INITIATOR, f), Reason.DECOY_CHECK)

    factors = np.repeat([party.factor for party in sent], widths)
    moments = Moments.from_sums(
        to_floats(products) / np.outer(factors, factors),
        to_floats(class_sums) / factors,
        np.array(sent[INITIATOR].counts),
    )
    _check_scatter(job, widths, moments)
    return moments, commit("scatter", job.id, products.tobytes(), class_sums.tobytes())


def _check_scatter(job: Job, widths: list[int], moments: Moments) -> None:
    owners, everyone = np.repeat(job.data_parties, widths), tuple(job.data_parties)
    for e in everyone:
        if not np.isclose(np.diag(moments.total)[owners == e].sum(), widths[e], rtol=1e-3):
            raise MemberFault((e,), Reason.NOT_SCATTER, "its columns do not have unit variance")
    if is_semidefinite(moments.within):
        return
    for group in (*combinations(everyone, 1), *combinations(everyone, 2), everyone):
        theirs = moments.of(np.flatnonzero(np.isin(owners, group)))
        if not is_semidefinite(theirs.total):
            raise MemberFault(group, Reason.NOT_SCATTER)
        if not is_semidefinite(theirs.within):
            raise MemberFault(tuple(sorted({INITIATOR, *group})), Reason.NOT_SCATTER)
