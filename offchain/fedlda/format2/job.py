"""A job of format 2: its terms, and the sections of its payloads."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from fedlda.errors import InputError
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, SMALL, TRAINING, Phase, Rule, Rules, Turns


def _tags(job: Job, sender: int) -> Rules:
    rules = {"tags": Rule(job.checkers, row_bytes=16)}
    if sender != INITIATOR:
        rules["waiver"] = Rule(job.checkers, 1)
    elif job.terms.holdout:
        rules["held out"] = Rule(job.checkers, row_bytes=1)
    return rules


def _match(job: Job, sender: int) -> Rules:
    rows = {f"rows {seat}": Rule((seat, *job.checkers), row_bytes=4) for seat in job.data_parties}
    return {"extent": Rule(job.seats, SMALL), "seeds": Rule(job.checkers, SMALL), **rows}


def _solve(job: Job, sender: int) -> Rules:
    return {
        "result": Rule(job.seats, SMALL + 8 * 4000 * 100),
        "centroids": Rule((INITIATOR, *job.checkers), SMALL + 16 * 100**2),
        "working": Rule(job.checkers, SMALL),
    }


def _reduce(job: Job, sender: int) -> Rules:
    if not job.terms.sends_parts:
        return {}
    return {"part": Rule((INITIATOR,), row_bytes=800), "known": Rule((INITIATOR,), SMALL, 1)}


_SECTIONS: dict[Phase, Callable[[Job, int], Rules]] = {
    Phase.TAGS: _tags,
    Phase.MATCH: _match,
    Phase.SOLVE: _solve,
    Phase.REDUCE: _reduce,
}


class Job2(Job):
    version: ClassVar[int] = 2
    method: ClassVar[tuple[str, ...]] = (
        "components",
        "min_eigenvalue",
        "label_sets",
        "clear_labels",
        "shrinkage",
        "joint",
        "accept_exposure",
        "exact_ids",
        "epsilon",
        "keep_unmatched",
        "holdout",
    )

    @property
    def turns(self) -> Turns:
        """A scoring job sent what a training job did, in the phases that it has."""
        return {
            phase: replace(turn, sections=_SECTIONS.get(phase, TRAINING[phase].sections))
            for phase, turn in super().turns.items()
        }

    @property
    def sums_parts(self) -> bool:
        return self.terms.sends_parts

    def require_playable(self) -> None:
        raise InputError(
            f"Job {self.number} is of format {self.version}. This release opens such jobs, but "
            "does not take part in them.",
            "Finish it with the release that began it, or ask its initiator to upgrade.",
        )
