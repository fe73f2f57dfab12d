"""The initiator in a scoring job: it asks about its applicants, and opens the partners' entries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from fedlda.agents import lookups, passes
from fedlda.agents.folder import open_folder
from fedlda.agents.member import Member
from fedlda.agents.outputs import write_rows, write_scoring
from fedlda.agents.workplace import Workplace
from fedlda.crypto.keys import commit
from fedlda.encoding.coverage import HINT, Coverage, collapses, coverage_of
from fedlda.encoding.drift import Drift
from fedlda.encoding.model import Model
from fedlda.errors import InputError, counted
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.maths.arrays import Codes, Flags, Indices, Ring
from fedlda.protocol import listing, lookup, matching, parts
from fedlda.protocol.masks import Masks
from fedlda.report import scores
from fedlda.report.new_outcomes import new_outcomes
from fedlda.report.scorecard import Partner, Scorecard, no_scores
from fedlda.report.scores import Projected
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.tables.rows import Rows, check_id_names
from fedlda.tables.table import Table
from fedlda.wire import messages
from fedlda.wire.sections import Draft


@dataclass(frozen=True, repr=False)
class Opened:
    """By row, and then by participant."""

    entries: Codes
    held: Flags
    spoilt: Flags  # an entry was delivered, and did not open


class Listings:
    """What the initiator knows of its partners' listings, once they are all posted."""

    def __init__(self, member: Member, masks: Masks, model: Model) -> None:
        member.reach(Phase.MATCH)
        inbox, job, self._model = member.inbox, member.job, model
        self.headers = lookups.headers_of(inbox)
        self.sizes = [lookups.size_of(inbox, seat) for seat in job.participants]
        self._offers = [
            lookups.peek(
                inbox, Phase.TAGS, seat, "offer", partial(listing.read_offer, model.components, it)
            )
            for seat, it in zip(job.participants, self.headers, strict=True)
        ]
        self._keys = [offer.key(masks, seat) for seat, offer in enumerate(self._offers, 1)]
        bands = model.partners or [offer.bands for offer in self._offers]
        self.partners = [
            Partner(job.title(seat), its, offer.reasons)
            for seat, its, offer in zip(job.participants, bands, self._offers, strict=True)
        ]

    def open(self, tags: Ring, answers: Codes) -> Opened:
        delivered, sealed = zip(*lookup.split(self.headers, answers), strict=True)
        each = zip(self._keys, self._offers, sealed, strict=True)
        opened = [listing.open_entries(key, offer, tags, its) for key, offer, its in each]
        entries, held = (np.stack(its, axis=1) for its in zip(*opened, strict=True))
        return Opened(entries, held, np.stack(delivered, axis=1) & ~held)

    def coverage(self, held: Flags) -> list[Coverage]:
        names, offered = [it.name for it in self.partners], [it.coverage for it in self._offers]
        known = (held & self.scorable(held)[:, None]).sum(axis=0).tolist()
        return coverage_of(self._model, names, len(held), known, offered)

    def scorable(self, held: Flags) -> Flags:
        return np.asarray(held.all(axis=1) | self._model.keep_unmatched)

    def describe(self) -> list[str]:
        return [
            f"The listing of {partner.name} has {counted(size, 'row')}, and it may be found for "
            f"{header.allowance:,}."
            for partner, size, header in zip(self.partners, self.sizes, self.headers, strict=True)
        ]

    def describe_spoilt(self, counts: Iterable[int]) -> list[str]:
        return [
            f"{counted(count, 'entry')} of {partner.name} did not open, and counted as not held."
            for partner, count in zip(self.partners, counts, strict=True)
            if count
        ]


def origin_columns(job: Job, model: Model, rows: int) -> list[pl.Series]:
    """So that a score can be traced to its certificate wherever it is copied."""
    result_hash = pl.Series("result_hash", [model.result_hash], pl.Enum([model.result_hash]))
    return [one.new_from_index(0, rows) for one in (pl.Series("job", [job.number]), result_hash)]


def check_fields(table: Table, model: Model, reasons: int) -> None:
    """Before a job is billed for scores that could not be written."""
    fields = no_scores(table.columns, model, reasons).columns
    check_id_names(table.id_names, [*fields, "job", "result_hash"])


def score_batch(
    workplace: Workplace,
    history: History,
    model: Model,
    read: Callable[[], Table],
    out: Path,
    accept_drift: bool = False,
    reasons: int = 0,
    drift: Drift | None = None,
) -> ScoringSummary:
    """`drift` is for a caller that judged the rows before it created the job."""
    job = history.job
    with open_folder(out, history, INITIATOR) as folder:
        table, notices = read(), list[str]()
        check_fields(table, model, reasons)
        fingerprint = commit("scoring input", table.fingerprint, model.digest).hex()
        member = Member(workplace, history, folder, fingerprint)

        def tell(*said: str) -> None:
            notices.extend(said)
            for notice in said:
                workplace.observer.warn(f"{table.name}: {notice}")

        tell(*table.notices)
        with member.taking_part():
            drift = drift or passes.judge_drift(Rows.all_of(table), model, accept_drift)
            tell(*drift.notices)
            masks = member.agree_masks()
            own = matching.sort_tags(table.tags(masks.tag_key), table.usable)
            member.post(Phase.TAGS, lambda _: Draft({"tags": messages.view(own.tags)}))
            listings = Listings(member, masks, model)
            member.reach(Phase.REDUCE)
            answers = lookups.answers_of(member.inbox, listings.headers, len(own.tags))
            opened = listings.open(own.tags, answers)
            notices += listings.describe()
            tell(*listings.describe_spoilt(opened.spoilt.sum(axis=0)))
            collapsed = collapses(coverage := listings.coverage(opened.held))
            if accept_drift or not collapsed:
                chosen = np.flatnonzero(listings.scorable(opened.held))
                rows = Rows(table, own.rows[chosen])
                card = Scorecard(table.columns, model, listings.partners, reasons)
                projected, values = _scored(card, rows, opened, rows.from_job(chosen), model)
                tell(*collapsed, *scores.unusual_notices(values["unusual"]))
                write_rows(
                    out, "reduced", rows, values.hstack(origin_columns(job, model, len(rows)))
                )
            # Whatever the entries held: the chain must not show that one was spoilt.
            member.post(Phase.CLOSE, lambda _: parts.confirm(model))
        if collapsed and not accept_drift:
            raise InputError(
                " ".join(collapsed), f"{HINT} With the same `out`, that takes no new job."
            )
        outcomes, said = new_outcomes(model, projected)
        tell(*said)
        summary = ScoringSummary.of(
            job,
            model,
            len(rows),
            notices,
            asked=len(own.tags),
            quality=outcomes.quality() if outcomes else None,
            drift=drift.psi,
            coverage=coverage,
        )
        return write_scoring(out, summary, member.history, table.name, model, projected, outcomes)


def _scored(
    card: Scorecard, rows: Rows, opened: Opened, places: Indices, model: Model
) -> tuple[Projected, pl.DataFrame]:
    """`places` has the place in `opened` of each of the rows."""
    entries, held = opened.entries.take(places, axis=0), opened.held.take(places, axis=0)
    pieces = list(rows.map(card, rows.split(entries), rows.split(held), label="Scoring"))
    whole = np.concatenate([piece.whole for piece in pieces])
    alone = np.concatenate([piece.alone for piece in pieces])
    projected = Projected(rows, whole, alone, list(held.T) if model.keep_unmatched else [], [])
    return projected, pl.concat(pl.DataFrame(piece.columns) for piece in pieces)
