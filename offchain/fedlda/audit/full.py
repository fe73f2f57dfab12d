"""The checks that take the auditor's key: the coordinator's work, done again with its own code."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from fedlda.agents import membership, solving
from fedlda.agents.inbox import Inbox
from fedlda.agents.unexpected import OWN_TROUBLE
from fedlda.audit import agreement
from fedlda.audit.findings import Check, LookupCounts, failed, passed
from fedlda.compute.executor import Executor
from fedlda.errors import FedldaError, MemberFault, Reason, Refusal, place_of
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Floats
from fedlda.maths.budget import DELTA
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import NoShares
from fedlda.protocol import publish, shares
from fedlda.protocol.join import check_keys
from fedlda.protocol.matching import Match, alignment_digest
from fedlda.protocol.proofs import Claims
from fedlda.protocol.publish import Components
from fedlda.protocol.solve import Solution
from fedlda.protocol.unmask import Scatter

_CHECK_OF = {
    Reason.MATCH: "match",
    Reason.GUARD: "guards",
    Reason.POSITION: "position",
    Reason.CROSS_CHECK: "check columns",
    Reason.DECOY_CHECK: "decoy groups",
    Reason.NOT_SCATTER: "scatter",
    Reason.OWN_BLOCK: "own blocks",
    Reason.CROSS_BLOCK: "cross blocks",
    Reason.LABEL_SETS: "label sets",
    Reason.RESULT: "result hash",
}


@dataclass(frozen=True, repr=False)
class Recomputed:
    rows: int
    classes: int
    widths: Sequence[int]
    projection: Projection
    worth: Floats | NoShares
    noise_share: float = 0.0
    coverage: Sequence[float] = ()

    def figures(self, terms: Terms) -> dict[str, object]:
        privacy = {"epsilon": terms.epsilon, "delta": DELTA, "noise_share": self.noise_share}
        return {
            "rows": self.rows,
            "classes": self.classes,
            "explained_variance_ratio": self.projection.ratios.tolist(),
            "shrinkage": self.projection.shrinkage,
            "privacy": None if terms.epsilon is None else privacy,
        }


@dataclass
class Replay:
    """Goes as far as the job went, or to the first fault that bars the way."""

    reader: ClassVar[type[Inbox]] = Inbox  # of this format's payloads
    inbox: Inbox
    executor: Executor
    folder: Path  # of the checker whose secret this is
    checks: list[Check] = field(default_factory=list)
    recomputed: Recomputed | None = None
    asks: int | None = None
    tallies: list[LookupCounts] = field(default_factory=list)
    lacks_payloads: bool = False
    initiator_ids: int | None = None
    rows: int | None = None  # those held out included

    def run(self) -> Replay:
        job, history = self.inbox.job, self.inbox.history
        unsolvable = False
        try:
            if history.stage > Phase.JOIN:
                check_keys(self.inbox.me, self.inbox.keys())
            self.repeat()
        except MemberFault as fault:
            name, cause = _CHECK_OF.get(fault.reason, "payloads"), f"Found: {fault.message}."
            self.checks.append(failed(name, job, fault.accused, cause))
            self.lacks_payloads = fault.reason is Reason.UNAVAILABLE
            unsolvable = name not in ("payloads", "match", "result hash")
        except Refusal:
            unsolvable = True
        except (FedldaError, *OWN_TROUBLE):
            raise
        except Exception as error:
            # The defect that ended a job may meet us too. Any other job's verdict waits for a mend.
            if not history.complaint or history.complaint.accused:
                raise
            cause = f"An unexpected error stopped the audit: {place_of(error)}."
            self.checks.append(failed("replay", job, (), cause))
        if unsolvable and (Phase.SOLVE, job.coordinator) in history.posts:
            self.judge("result", False, "", "A result was published from input that gives none.")
        return self

    def gaps(self) -> list[str]:
        """What this format leaves unproven."""
        unproven = "The initiator's own class sums and counts: clear labels have no proof."
        return [unproven] if self.inbox.job.terms.clear_labels else []

    def judge(self, name: str, ok: bool, so: str, otherwise: str) -> None:
        """A check of the coordinator's own work."""
        job = self.inbox.job
        self.checks.append(
            passed(name, so) if ok else failed(name, job, [job.coordinator], otherwise)
        )

    def note_unmasked(self) -> None:
        self.checks.append(passed("position", "It opens the initiator's commitment."))
        self.checks.append(passed("check columns", "Every masked product agrees with them."))
        if not self.inbox.job.terms.clear_labels:
            self.checks.append(passed("decoy groups", "Each follows from the true class sums."))
        self.checks.append(passed("scatter", "St and Sw are positive semidefinite."))

    def judge_result(self, scatter: bool, projection: bool, contributions: bool) -> None:
        self.judge(
            "total scatter",
            scatter,
            "St and the class sums are the coordinator's, bit for bit.",
            "The coordinator did not solve from the sums that the payloads give.",
        )
        self.judge(
            "projection",
            projection,
            f"W, the eigenvalues and the centroids agree within {agreement.TOLERANCE:g}.",
            "The published W, eigenvalues or centroids are not those of the data and any noise.",
        )
        self.judge(
            "contributions",
            contributions,
            "They agree with those published.",
            "The published contributions are not those of the data.",
        )

    def _note_proven(self, claims: Claims) -> None:
        proven = {
            "own blocks": (claims.own, "What each party reports of its own columns is proven."),
            "cross blocks": (claims.cross, "The products between participants are proven."),
            "label sets": (claims.labels, "Each row has one class; counts and sums are proven."),
        }
        self.checks += [passed(name, said) for name, (made, said) in proven.items() if made]

    def repeat(self) -> None:
        inbox, job, begun = self.inbox, self.inbox.job, self.inbox.history.deadlines
        if Phase.MATCH not in begun:
            return
        self.check_membership()
        if job.after(Phase.MATCH) not in begun:
            solving.match(inbox, bytes(32))  # there is no answer yet, but the tags can be read
            return
        match = solving.match(inbox, inbox.seeds.order)
        digests = self._check_match(match)
        if Phase.SUBMIT not in begun:
            return
        shapes = inbox.shapes
        for seat, shape in enumerate(shapes.stated):
            if shape.alignment != digests[seat] and self.checks[-1].ok:
                raise MemberFault((seat,), Reason.MATCH, "its digest is not that of its rows")
        solving.check_folds(inbox)
        if Phase.SOLVE not in begun:
            return

        solving.apply_guards(inbox)
        scatter = solving.scatter(inbox, self.executor)
        self.note_unmasked()
        self._note_proven(Claims.of(shapes))
        self.checks.append(passed("guards", "The shapes and counts pass those of these terms."))
        self.solve_again(scatter, match.coverage, Phase.REDUCE in begun)

    def check_membership(self) -> None:
        try:
            membership.check_sizes(self.inbox)
        except Refusal as refusal:
            if (Phase.MATCH, self.inbox.job.coordinator) in self.inbox.history.posts:
                self.judge("membership", False, "", f"{refusal.message} The rows were matched.")
        else:
            self.checks.append(passed("membership", "Nobody brings more IDs than another allows."))

    def _check_match(self, ours: Match) -> list[bytes]:
        """Gives the digest that each data party should have stated."""
        inbox, job = self.inbox, self.inbox.job
        first = inbox.tags(INITIATOR)
        self.initiator_ids, self.rows = len(first), ours.extent.rows
        self.judge(
            "match",
            self.same_rows(ours) and self.same_coverage(ours),
            f"The {ours.extent.rows:,} rows and their order follow from the tags and the seed.",
            "The rows, their order or the coverage do not follow from the tags and the seed.",
        )
        if job.terms.keep_unmatched:
            return [b""] * job.parties
        ordered = first.take(ours.indices[INITIATOR], axis=0)
        return [alignment_digest(job, ordered)] * job.parties

    def same_rows(self, ours: Match) -> bool:
        theirs = map(self.inbox.indices, self.inbox.job.data_parties)
        return ours.extent == self.inbox.extent and all(
            map(np.array_equal, ours.indices, theirs, strict=True)
        )

    def same_coverage(self, ours: Match) -> bool:
        return ours.coverage == self.inbox.coverage

    def solve_again(self, scatter: Scatter, coverage: Sequence[float], published: bool) -> None:
        inbox, job, shapes = self.inbox, self.inbox.job, self.inbox.shapes
        ours = solving.solution(inbox, scatter, coverage, inbox.seeds.noise)
        self.note_solution(ours, shares.for_checkers(job.terms, ours.worth))
        if not published:
            return
        result, own, working = inbox.result, inbox.own_weights, inbox.working
        theirs = result.projection(shapes, ours.solved.means @ result.weights(shapes))
        same = self.same_components(ours, result, theirs)
        self.judge_solution(
            working.scatter_digest == ours.digest,
            same and agreement.same_own_weights(publish.for_initiator(shapes, ours, theirs), own),
            agreement.same_worth(ours.worth, working.worth.read(job))
            and agreement.same_worth(ours.worth, result.worth.read(job), shares.steps_of(job.terms))
            and ours.coverage == result.coverage,
        )

    def note_solution(self, ours: Solution, worth: Floats | NoShares) -> None:
        shapes = self.inbox.shapes
        self.recomputed = Recomputed(
            rows=shapes.rows,
            classes=shapes.classes,
            widths=shapes.columns,
            projection=ours.projection,
            worth=worth,
            noise_share=ours.noise_share,
            coverage=ours.coverage,
        )

    def same_components(self, ours: Solution, result: Components, theirs: Projection) -> bool:
        kept = len(ours.projection.eigenvalues)
        same = agreement.same_projection(ours.solved.total, ours.every, kept, theirs)
        return same and abs(ours.noise_share - result.noise_share) < 0.015  # it has two decimals

    def judge_solution(self, scatter: bool, projection: bool, contributions: bool) -> None:
        self.checks.append(passed("result hash", "The sealed result is the one on the chain."))
        self.judge_result(scatter, projection, contributions)
        if projection and self.inbox.job.terms.epsilon is not None:
            self.checks.append(passed("noise", "The result holds the noise of the committed seed."))
