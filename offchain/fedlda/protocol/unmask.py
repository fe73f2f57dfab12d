"""Phase Solve, first half: cancel the masks, check the products, and assemble the scatter."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fedlda.crypto.keys import commit, expand
from fedlda.errors import BadPayload, MemberFault, Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR
from fedlda.maths.arrays import Indices, Ring
from fedlda.maths.lda import Moments, is_semidefinite
from fedlda.maths.ring import cross, to_floats
from fedlda.protocol.labels import Opening, Shapes
from fedlda.protocol.submit import Products, Sums
from fedlda.wire import messages


@dataclass(frozen=True, repr=False)
class Submission:
    factor: float
    checks: Ring
    products: Products
    counts: Indices
    opening: Opening | None


@dataclass(frozen=True, repr=False)
class Scatter:
    moments: Moments
    digest: bytes  # of the exact sums, which are the same on every machine


def read_sums(job: Job, shapes: Shapes, sender: int, data: messages.Data) -> Submission:
    sums, leads = messages.decode(data, Sums), sender == INITIATOR
    lengths = len(sums.row_products), len(sums.label_products), len(sums.counts)
    if lengths != ((job.parties, job.parties, shapes.classes) if leads else (job.parties, 1, 0)):
        raise BadPayload(Reason.MALFORMED, "it sent the wrong number of products")
    if leads and sum(sums.counts) != shapes.rows:
        raise BadPayload(Reason.MALFORMED, "its class counts do not add up to the rows")

    width, wide = shapes.widths[sender], shapes.checked_width
    products: Products = {}
    for peer, product in enumerate(sums.row_products):
        e, f = sorted((sender, peer))
        shape = (width, width) if e == f else (wide(e), wide(f))
        products["rows", e, f] = messages.ring(product, *shape)
    for f, product in enumerate(sums.label_products, sender):
        shape = (shapes.classes, width) if f == INITIATOR else (shapes.label_width, wide(f))
        products["labels", INITIATOR, f] = messages.ring(product, *shape)
    checks = messages.ring(sums.checks, CHECK_COLUMNS, width)
    return Submission(sums.factor, checks, products, np.array(sums.counts), sums.opening)


def check_opening(job: Job, commitment: bytes, opening: Opening | None) -> Opening:
    """Hold the initiator to the position that it committed to."""
    if (
        opening is None
        or opening.position >= job.terms.label_sets
        or opening.commitment(job) != commitment
    ):
        raise MemberFault((INITIATOR,), Reason.POSITION)
    return opening


def multiply_block(
    shapes: Shapes, pad_key: bytes | None, number: int, masked: Sequence[Ring]
) -> Products:
    """One row block's terms of U_e'U_f and P'U_f."""
    pairs = combinations(range(len(masked)), 2)
    products = {("rows", e, f): cross(masked[e], masked[f]) for e, f in pairs}
    if pad_key:
        pad = expand(pad_key, (shapes.label_width, masked[0].shape[1]), number)
        for f in range(1, len(masked)):
            products["labels", INITIATOR, f] = cross(pad, masked[f])
    return products


def unmask(
    job: Job, shapes: Shapes, opening: Opening, sent: Sequence[Submission], masked: Products
) -> Scatter:
    width, span = sum(shapes.widths), shapes.span
    products = np.empty((width, width), np.uint64)
    class_sums = np.empty((shapes.classes, width), np.uint64)
    for e in job.data_parties:
        products[span(e), span(e)] = sent[e].products["rows", e, e]
    for e, f in combinations(job.data_parties, 2):
        key = "rows", e, f
        block = masked[key] - sent[e].products[key] - sent[f].products[key]
        block = _without_checks(block, sent[f].checks, (e, f))
        block = _without_checks(block.T, sent[e].checks, (e, f))
        products[span(f), span(e)], products[span(e), span(f)] = block, block.T

    class_sums[:, span(INITIATOR)] = sent[INITIATOR].products["labels", INITIATOR, INITIATOR]
    mixers = opening.mixers(job, shapes.classes)
    for f in job.participants:
        key = "labels", INITIATOR, f
        block = (
            sent[f].products[key] + sent[INITIATOR].products[key] - masked.get(key, np.uint64(0))
        )
        groups = np.stack(np.split(_without_checks(block, sent[f].checks, key[1:]), len(mixers)))
        true = groups[opening.position]
        if not job.terms.clear_labels and not np.array_equal(groups, mixers.mT @ true):
            raise MemberFault((INITIATOR, f), Reason.DECOY_CHECK)
        class_sums[:, span(f)] = true

    factors = np.repeat([party.factor for party in sent], shapes.widths)
    moments = Moments.from_sums(
        to_floats(products) / np.outer(factors, factors),
        to_floats(class_sums) / factors,
        sent[INITIATOR].counts,
    )
    _check_scatter(job, shapes, moments)
    return Scatter(moments, commit("scatter", job.id, products.tobytes(), class_sums.tobytes()))


def _without_checks(block: Ring, checks: Ring, pair: tuple[int, int]) -> Ring:
    """Neither of the pair knows the other's K, so neither can change the block and pass."""
    data, check_columns = block[:, :-CHECK_COLUMNS], block[:, -CHECK_COLUMNS:]
    if not np.array_equal(cross(data, checks), check_columns):
        raise MemberFault(pair, Reason.CROSS_CHECK)
    return data


def _check_scatter(job: Job, shapes: Shapes, moments: Moments) -> None:
    """St and Sw must be possible. If not, blame the fewest parties whose reports show it."""
    owners = np.repeat(job.data_parties, shapes.widths)
    for e in job.data_parties:
        if not np.isclose(np.diag(moments.total)[owners == e].sum(), shapes.widths[e], rtol=1e-3):
            raise MemberFault((e,), Reason.NOT_SCATTER, "its columns do not have unit variance")
    if is_semidefinite(moments.within):  # then so is St = Sw + Sb
        return
    everyone = tuple(job.data_parties)
    for group in (*combinations(everyone, 1), *combinations(everyone, 2), everyone):
        theirs = moments.of(np.flatnonzero(np.isin(owners, group)))
        if not is_semidefinite(theirs.total):
            raise MemberFault(group, Reason.NOT_SCATTER)
        if not is_semidefinite(theirs.within):
            # Sw also rests on the class counts, which are the initiator's word.
            raise MemberFault(tuple(sorted({INITIATOR, *group})), Reason.NOT_SCATTER)
