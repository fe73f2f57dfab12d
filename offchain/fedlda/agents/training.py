"""A data party in a training job. The initiator is the one that also has labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from fedlda.agents import exchanges, passes
from fedlda.agents.consent import Consent
from fedlda.agents.exchanges import Matched
from fedlda.agents.folder import MODEL, open_folder
from fedlda.agents.holding_out import HoldOut
from fedlda.agents.member import Member
from fedlda.agents.outputs import Trained, write_findings, write_rows
from fedlda.agents.passes import Measured
from fedlda.agents.workplace import Workplace
from fedlda.crypto.keys import commit
from fedlda.encoding.bands import Bands, budget_of
from fedlda.encoding.features import FEW_ROWS
from fedlda.encoding.model import Baseline, Classifier, Model
from fedlda.errors import JobFailed, Refusal, counted
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.protocol import guards, labels, parts, reduce, submit
from fedlda.protocol.folds import count_folds
from fedlda.protocol.preparation import Preparation, prepare
from fedlda.protocol.shapes import Shape
from fedlda.report import scores
from fedlda.report.leaks import column_leaks
from fedlda.report.new_outcomes import mark_training
from fedlda.report.scores import Projected
from fedlda.report.summary import Summary, parties_of
from fedlda.store.writing import PayloadWriter
from fedlda.tables.rows import Rows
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
    history: History,
    read: Callable[[], Table],
    consent: Consent,
    out: Path,
) -> Outcome:
    terms, seat = history.job.terms, workplace.seat_in(history.job)
    with open_folder(out, history, seat) as folder:
        table, held_out = read(), None
        if seat == INITIATOR:
            guards.check_labels(terms, table.classes)
        if seat == INITIATOR and terms.holdout:
            held_out = HoldOut.of(table, terms.holdout)
        marks = held_out.marks.tobytes() if held_out else b""
        fingerprint = commit("training input", table.fingerprint, table.options.curves, marks)
        member = Member(workplace, history, folder, fingerprint.hex())
        return _Training(member, table, consent, held_out).run()


class _Training:
    def __init__(
        self, member: Member, table: Table, consent: Consent, held_out: HoldOut | None
    ) -> None:
        self.member, self.table, self.consent, self.held_out = member, table, consent, held_out
        self.inbox, self.job, self.terms = member.inbox, member.job, member.job.terms
        self.seat, self.leads = member.me.seat, member.me.seat == INITIATOR
        self.notices: list[str] = []

    def tell(self, *said: str) -> None:
        self.notices.extend(said)
        for notice in said:
            self.member.workplace.observer.warn(f"{self.table.name}: {notice}")

    def run(self) -> Outcome:
        trained = None
        self.tell(*self.table.notices)
        try:
            with self.member.taking_part():
                matched = self._match()
                rows = self._training_rows(matched.rows)
                measured = passes.measure(rows, self.terms)
                self.tell(*measured.notices)
                prepared = prepare(
                    self.member.me, measured.standard, measured.axes, len(rows.order)
                )
                guards.check_width(self.terms, len(rows), len(prepared.root))
                self._state_shape(matched, rows, prepared, measured.sources)
                self._judge_budget(measured.depth)
                self._submit(matched, rows, prepared)
                trained = self._reduce(matched.rows, rows, measured, prepared)
                if not self.leads:
                    exchanges.confirm(self.member, matched, trained.model, trained.part)
                else:
                    trained = self._join_parts(matched, trained)
                    model = trained.model
                    self.member.post(Phase.CLOSE, lambda _: parts.confirm(model))
        except JobFailed:
            if trained:  # a result that we have checked stays ours, disputed or not
                self._report(trained)
            raise
        return Outcome(trained, self.notices, self._report(trained))

    def _match(self) -> Matched:
        marks = self.held_out.marks if self.held_out else None
        matched = exchanges.match(self.member, self.table, self.consent, marks)
        said = guards.describe_match(self.terms, self.leads, len(matched.rows), matched.brought)
        self.notices.append(said)  # every job says this, so it is no warning
        self.member.workplace.observer.notice(f"{self.table.name}: {said}")
        return matched

    def _training_rows(self, matched: Rows) -> Rows:
        terms, table, training = self.terms, self.table, self.inbox.extent.training
        # A participant chooses the shared rows, so a protected job's classes do not depend on them.
        classes = None if terms.epsilon is None else table.classes
        same = len(matched.order) == training and classes in (None, matched.classes)
        rows = matched if same else Rows(table, matched.order[:training], classes)
        guards.check_rows(terms, len(rows), int(np.count_nonzero(table.usable)))
        if not self.leads:
            guards.check_holdout(self.consent.holdout, len(matched) - len(rows), len(matched))
            return rows
        guards.check_held_rows(terms, len(matched) - len(rows), len(matched))
        guards.check_classes(terms, rows.classes, rows.counts)
        if terms.epsilon is not None and rows.counts.min() < FEW_ROWS:
            self.tell(
                f"Class {rows.classes[rows.counts.argmin()]!r} has only {rows.counts.min()} of the "
                "rows in use, so what the model says of it is noise."
            )
        return rows

    def _state_shape(
        self, matched: Matched, rows: Rows, prepared: Preparation, sources: int
    ) -> None:
        member, digest = self.member, matched.alignment.digest

        def compose(payload: PayloadWriter) -> Draft:
            if self.leads:
                passes.seal_labels(member, payload, rows)
            width, columns = prepared.whitening.shape
            folds = count_folds(self.terms, width, rows.known)
            shape = Shape(width, columns, sources, len(rows.classes), digest, folds)
            return labels.send_shape(member.me, shape)

        member.post(Phase.LABELS, compose)
        member.reach(Phase.SUBMIT)
        shapes = self.inbox.shapes
        labels.check_alignment(self.job, digest, shapes)
        guards.check_shapes(shapes)
        if self.leads:
            guards.check_smallest_class(shapes, rows.counts)
        elif not self.consent.accept_exposure:
            guards.check_parts(self.job, shapes, [self.seat])

    def _judge_budget(self, depth: float) -> None:
        """Only a job that sends bands is stopped. Any other is told what scoring will need."""
        shapes = self.inbox.shapes
        if self.leads:
            self.tell(
                *(
                    f"Participant {seat} has too few columns to hide the bands of "
                    f"{counted(shapes.components, 'component')}. To score with this model, it will "
                    "have to raise its `components_per_year`, or pass `accept_exposure`."
                    for seat in self.job.participants
                    if shapes.widths[seat] and budget_of(shapes.ranks[seat]) < shapes.components
                )
            )
        elif shapes.widths[self.seat] and self.terms.sends_bands:
            self.consent.allow_bands(shapes.components, depth)
        elif shapes.widths[self.seat]:
            try:
                replace(self.consent, quota=None).allow_bands(shapes.components, depth)
            except Refusal as refusal:
                self.tell(f"This model will not score as things stand. {refusal.message}")

    def _submit(self, matched: Matched, rows: Rows, prepared: Preparation) -> None:
        def compose(payload: PayloadWriter) -> Draft:
            me = self.member.me
            plan = submit.plan_submit(me, self.inbox.shapes, matched.masks, prepared)
            products = passes.seal_rows(self.member, payload, rows, prepared, plan)
            return submit.send_sums(me, plan, prepared, products)

        self.member.post(Phase.SUBMIT, compose)

    def _baseline(self, training: Rows, measured: Measured) -> Baseline:
        """On all the initiator's own training rows: the shared ones would flatter its partners."""
        table, rows = self.table, training
        own = table.usable & np.isin(table.classes, training.classes).take(table.labels)
        if self.held_out:
            own &= ~self.held_out.marks
        if np.count_nonzero(own) > len(training):
            rows = Rows(table, np.flatnonzero(own), training.classes)
            measured = passes.measure(rows, self.terms, limited=False)
        shrinkage, components = self.terms.shrinkage, self.inbox.shapes.components
        return reduce.fit_baseline(
            measured.standard, measured.axes, rows.counts, shrinkage, components
        )

    def _reduce(
        self, rows: Rows, training: Rows, measured: Measured, prepared: Preparation
    ) -> Trained:
        job, table, inbox, leads = self.job, self.table, self.inbox, self.leads
        baseline, classifier = self._baseline(training, measured) if leads else None, None
        leaks = column_leaks(training, measured.standard.features) if leads else []
        self.member.reach(Phase.REDUCE)
        shapes, result = inbox.shapes, inbox.result
        weights = result.weights(shapes)[shapes.span(self.seat)]
        if leads:
            own = inbox.own_weights
            weights = own.scalings
            classifier = Classifier(
                label=table.options.label or "",
                classes=training.classes,
                label_type=table.label_type,
                priors=reduce.priors_of(training.counts),
                centroids=own.centroids.tolist(),
                within=None if job.terms.epsilon is None else own.spread.tolist(),
            )
        features, presence = reduce.weigh(prepared, weights)
        model = Model(
            version=FORMAT,
            job=job.number,
            contract=job.contract,
            result_hash=f"0x{inbox.result_hash.hex()}",
            seat=self.seat,
            ranks=shapes.ranks,
            components=weights.shape[1],
            ids=tuple(table.id_names),
            exact_ids=job.terms.exact_ids,
            keep_unmatched=job.terms.keep_unmatched,
            features=features,
            presence=presence,
            epsilon=job.terms.epsilon,
            profiles=measured.profiles,
            classifier=classifier,
            baseline=baseline,
            salt=self.member.me.key("model salt"),
        )
        part, alone = rows.project(model)
        if leads:
            shared = len(rows) / np.count_nonzero(table.usable)
            model = structs.replace(model, coverage=tuple(inbox.coverage[1:]), shared=float(shared))
            marked = mark_training(rows, alone, training, model.salt)
            model = structs.replace(model, trained_rows=marked)
        else:
            trained_on = part if training is rows else part[np.isin(rows.in_file, training.in_file)]
            bands = Bands.of(trained_on, model.presence_part(False))
            model = structs.replace(model, bands=bands, depth=float(measured.depth))
        model = model.stamped()
        trained = Trained(shapes, result, model, rows, self.held_out, part, alone, leaks)
        table.cells = []  # the bulk of our memory, and nothing needs it again
        self._store(model)
        write_rows(self.member.folder.path, "reduced", rows, trained.columns(rows, trained.part))
        return trained

    def _store(self, model: Model) -> None:
        """After a restart, the model whose digest we have sent stays, to its last digit."""
        folder = self.member.folder
        confirmed = folder.journalled(Phase.CLOSE if self.leads else Phase.REDUCE)
        if not (confirmed and (folder.path / MODEL).exists()):
            write_json(folder.path / MODEL, model)

    def _join_parts(self, matched: Matched, trained: Trained) -> Trained:
        """Initiator: its model gains the participants' bands, and what their parts show."""
        model = structs.replace(
            trained.model, partners=exchanges.bands(self.member, trained.model.components)
        )
        if self.terms.sends_parts:
            projected = exchanges.gather(self.member, matched, model, trained.part, trained.alone)
            trained = replace(trained, projected=projected)
            if self.terms.joint:
                self._write_joint(trained, projected)
            if self.terms.holdout:
                model = scores.calibrated(model, projected.where(trained.held(projected.rows)))
        self._store(model := model.stamped())
        return replace(trained, model=model)

    def _write_joint(self, trained: Trained, projected: Projected) -> None:
        rows, inbox, known = projected.rows, self.inbox, trained.model.classifier
        if known and self.job.sums_parts:
            trained_on = ~trained.held(rows)
            parts.check_whole(
                self.job,
                inbox.shapes,
                inbox.result.weights(inbox.shapes),
                inbox.own_weights.spread,
                np.array(known.centroids),
                projected.whole[trained_on],
                scores.labels_of(known, rows)[trained_on],
            )
        values = trained.columns(rows, projected.whole).hstack(
            scores.known_columns(projected.known_to)
        )
        write_rows(self.member.folder.path, "joint", rows, values)

    def _report(self, trained: Trained) -> Summary:
        history, name = self.member.history, self.table.name
        result, out, notices = trained.result, self.member.folder.path, self.notices
        worth, columns = result.worth.read(self.job), trained.shapes.columns
        parties = parties_of(history, columns, worth, result.coverage, {self.seat: name})
        return write_findings(out, history, name, trained, parties, {name: trained.model}, notices)
