"""A data party in a training job. The initiator is the one that also has labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from eth_account.signers.local import LocalAccount
from msgspec.structs import astuple

from fedlda.agents import passes
from fedlda.agents.exchanges import agree_masks, align, close, confirm, gather_whole
from fedlda.agents.folder import MODEL, open_folder
from fedlda.agents.member import Member
from fedlda.agents.outputs import Trained, write_findings, write_rows
from fedlda.agents.workplace import Workplace
from fedlda.encoding.features import Encoder
from fedlda.encoding.model import Model
from fedlda.errors import JobFailed
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.ring import load_kernels
from fedlda.protocol import guards, joint, labels, reduce, submit
from fedlda.protocol.masks import Masks
from fedlda.protocol.preparation import Axes, Preparation, Standardised, prepare
from fedlda.protocol.shapes import Shape, Shapes
from fedlda.report.summary import Summary, parties_of
from fedlda.store.writing import PayloadWriter
from fedlda.tables.rows import Rows, components
from fedlda.tables.table import Table
from fedlda.version import FORMAT
from fedlda.wire.sections import Draft


@dataclass(frozen=True, repr=False)
class Outcome:
    trained: Trained
    notices: list[str]
    summary: Summary


def train(
    workplace: Workplace,
    account: LocalAccount,
    history: History,
    read: Callable[[], Table],
    out: Path,
) -> Outcome:
    job = history.job
    seat = job.members.index(account.address)
    with open_folder(out, history, seat) as folder:
        table = read()
        if seat == INITIATOR:
            guards.check_labels(job.terms, table.classes)
        load_kernels()
        member = Member(workplace, account, history, folder, table.fingerprint)
        notices: list[str] = []
        trained: Trained | None = None

        def tell(*said: str) -> None:
            notices.extend(said)
            for notice in said:
                workplace.observer.notice(f"{table.name}: {notice}")

        def report(trained: Trained) -> Summary:
            rounded, name = np.array(list(map(astuple, trained.result.contributions))), table.name
            worth = trained.result.no_shares or rounded
            parties = parties_of(member.history, trained.shapes.columns, worth, {seat: name})
            models = {name: trained.model}
            return write_findings(out, member.history, name, trained, parties, models, notices)

        tell(*table.notices)
        try:
            with member.taking_part():
                agreed = agree_masks(member)
                rows, matched = align(member, table, agreed)
                tell(matched)
                standard, axes = _measure(member, rows, tell)
                prepared = prepare(member.me, standard, axes)
                shapes = _exchange_shapes(member, rows, prepared)
                member.post(Phase.SUBMIT, partial(_submit, member, rows, prepared, shapes, agreed))
                trained = _reduce(member, rows, standard, axes, prepared, shapes)
                if seat != INITIATOR:
                    confirm(member, agreed, rows, trained.part, trained.model)
                else:
                    trained = _join_parts(member, trained) if job.terms.joint else trained
                    close(member, trained.model)
        except JobFailed:
            if trained:  # a result that we have checked stays ours, disputed or not
                report(trained)
            raise
        return Outcome(trained, notices, report(trained))


def _measure(member: Member, rows: Rows, tell: Callable[..., None]) -> tuple[Standardised, Axes]:
    terms = member.job.terms
    guards.check_rows(terms, len(rows))
    if member.me.seat == INITIATOR:
        guards.check_classes(terms, rows.classes, rows.counts)
    standard, axes, notices = passes.measure(rows, terms)
    tell(*notices)
    guards.check_width(terms, len(rows), len(axes.spreads))
    return standard, axes


def _exchange_shapes(member: Member, rows: Rows, prepared: Preparation) -> Shapes:
    leads = member.me.seat == INITIATOR

    def compose(payload: PayloadWriter) -> Draft:
        if leads:
            passes.seal_labels(member, payload, rows)
        sources = len({feature.column for feature in prepared.features})
        shape = Shape(len(prepared.root), len(prepared.features), sources, len(rows.classes))
        return labels.send_shape(member.me, shape)

    member.post(Phase.LABELS, compose)
    member.reach(Phase.SUBMIT)
    shapes = member.inbox.shapes()
    guards.check_shapes(member.job.terms, shapes)
    if leads:
        guards.check_smallest_class(member.job.terms, shapes, rows.counts)
    return shapes


def _submit(
    member: Member,
    rows: Rows,
    prepared: Preparation,
    shapes: Shapes,
    agreed: Masks,
    payload: PayloadWriter,
) -> Draft:
    plan = submit.plan_submit(member.me, shapes, agreed, prepared)
    encode = Encoder(rows.table.columns, prepared.features)
    products = passes.seal_rows(member, payload, rows, encode, plan)
    return submit.send_sums(member.me, plan, prepared, products)


def _reduce(
    member: Member,
    rows: Rows,
    standard: Standardised,
    axes: Axes,
    prepared: Preparation,
    shapes: Shapes,
) -> Trained:
    member.reach(Phase.REDUCE)
    job, seat, inbox, table = member.job, member.me.seat, member.inbox, rows.table
    result = inbox.result(shapes)
    kept = len(result.eigenvalues)
    alone, known = np.zeros((len(prepared.features), 0)), None
    if seat == INITIATOR:
        alone = reduce.fit_alone(job.terms, standard, axes, kept)
        centroids = inbox.centroids(shapes, result)
        known = reduce.classifier(
            table.options.label or "", rows.classes, standard, centroids, alone
        )
    fitted = Model(
        version=FORMAT,
        job=job.number,
        contract=job.contract,
        result_hash=f"0x{inbox.result_hash.hex()}",
        seat=seat,
        ranks=shapes.ranks,
        components=kept,
        ids=tuple(table.id_names),
        exact_ids=job.terms.exact_ids,
        features=reduce.weigh(prepared, result.weights(shapes)[shapes.span(seat)], alone),
        classifier=known,
        salt=member.me.key("model salt"),
    )
    trained = Trained(shapes, result, fitted, rows, *rows.project(fitted))
    table.cells.clear()  # the bulk of our memory, and nothing needs it again
    write_json(member.folder.path / MODEL, fitted)
    write_rows(member.folder.path, "reduced", rows, components(trained.part))
    return trained


def _join_parts(member: Member, trained: Trained) -> Trained:
    rows, shapes, result = trained.rows, trained.shapes, trained.result
    whole = gather_whole(member, rows, trained.part)
    centroids = member.inbox.centroids(shapes, result)
    joint.check_whole(member.job, shapes, result, centroids, whole, rows.labels)
    write_rows(member.folder.path, "joint", rows, components(whole))
    return replace(trained, whole=whole)
