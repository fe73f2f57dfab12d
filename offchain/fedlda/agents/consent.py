"""What a data party has agreed to. The initiator chose the terms, so each party checks them."""

import math
from dataclasses import dataclass
from typing import Protocol

from fedlda.encoding.bands import budget_of
from fedlda.encoding.entries import Groups, check_groups
from fedlda.errors import InputError
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.jobs.terms import DEFAULT_EPSILON
from fedlda.protocol.guards import past_budget

MOST_IDS = 10_000_000


class Quota(Protocol):
    """How much a participant lets the initiator learn. Past that, a charge raises `Refusal`."""

    def allow(self, asks: int) -> int:
        """In a scoring job: for how many of these people we may be found."""

    def settle(self, asked: int, found: int) -> None: ...

    def give_parts(self, rows: int) -> None: ...

    def give_bands(self, components: int, budget: float) -> int | None:
        """If this job's model does not fit beside the others, this gives how many components do."""


@dataclass(frozen=True)
class Trust:
    """Whom a participant accepts in each role. One that is fit for one may be unfit for another."""

    coordinators: tuple[str, ...] = ()
    auditors: tuple[str, ...] = ()  # if there are any, a job must have one of them
    participants: tuple[str, ...] = ()

    def check(self, job: Job, seat: int) -> None:
        accepted = {
            "participant": self.participants,
            "coordinator": self.coordinators,
            "auditor": self.auditors,
        }
        strangers = [
            other
            for other in job.seats[1:]
            if other != seat and job.members[other] not in accepted[job.role(other)]
        ]
        if strangers:
            raise InputError(
                f"Job {job.number} names {job.describe(*strangers, joiner=' and ')}, whom you have "
                "not trusted in that role. With the initiator, any of them could read your rows.",
                "Make sure, outside the chain, whose each address is. Then name it with "
                "`coordinator`, `auditor`, or `trust` for a participant.",
            )
        if self.auditors and not job.auditors:
            raise InputError(
                f"Job {job.number} has no auditor, and you insist on one.",
                "Ask its initiator to create it again with your auditor, or leave out `auditor`.",
            )


@dataclass(frozen=True)
class Consent:
    trust: Trust = Trust()
    epsilon: float = DEFAULT_EPSILON  # the most that it allows
    exact: bool = False
    joint: bool = False
    holdout: float = 0.0  # the most that it allows
    keep_unmatched: bool = False
    clear_labels: bool = False
    accept_exposure: bool = False  # from a participant, this also lifts the limits on its parts
    accept_drift: bool = False
    most_ids: int = MOST_IDS  # that another party may bring to a training job
    components_per_year: int | None = None  # by default, what the depth of its columns allows
    reasons: Groups = ()  # that it offers in a scoring job
    quota: Quota | None = None

    def __post_init__(self) -> None:
        check_groups(self.reasons)

    def allow_bands(self, components: int, depth: float) -> None:
        """Participant, before it sends or lists any. Without a quota, this judges the one model."""
        budget = budget_of(depth) if self.components_per_year is None else self.components_per_year
        limit = math.inf if self.accept_exposure else budget
        left = budget if components > limit else None
        if self.quota:
            left = self.quota.give_bands(components, limit)
        if left is not None:
            raise past_budget(components, depth, budget, left)

    def check(self, job: Job, seat: int) -> None:
        """Each term must be repeated by those whom it exposes."""
        terms, leads = job.terms, seat == INITIATOR
        if not leads:
            self.trust.check(job, seat)
        # A scoring job has the method that its members agreed to in training.
        trains, epsilon = not terms.scores, terms.epsilon
        exposures = {
            "`exact`": (
                trains and epsilon is None and not self.exact,
                "there is no noise, so a party that crafts its columns can read chosen people's "
                "labels or values",
            ),
            f"`epsilon` {epsilon or 0:g}": (
                trains and (epsilon or 0) > self.epsilon and not self.exact,
                f"there is less noise than at epsilon {self.epsilon:g}",
            ),
            "`joint`": (
                terms.joint and not leads and not self.joint,
                "the initiator gets your part of the score of each row",
            ),
            f"`holdout` {terms.holdout:g}": (
                terms.holdout > self.holdout and not leads,
                "the initiator gets your part of the score for that share of the rows",
            ),
            "`keep_unmatched`": (
                trains and terms.keep_unmatched and not leads and not self.keep_unmatched,
                "wherever the initiator gets parts, it learns which of its people you hold",
            ),
            "`clear_labels`": (
                terms.clear_labels and leads and not self.clear_labels,
                "participants can usually work out every row's class",
            ),
            "`accept_exposure`": (
                terms.accept_exposure and not self.accept_exposure,
                "the guards that keep the result from singling people out are lifted",
            ),
        }
        if lacking := {term: meaning for term, (lacks, meaning) in exposures.items() if lacks}:
            said = (f"has the term {term}: {meaning}." for term, meaning in lacking.items())
            raise InputError(
                f"Job {job.number} {' It '.join(said)}",
                f"If you agree, pass {' and '.join(lacking)} too.",
            )
