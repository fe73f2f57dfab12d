"""The checks that take the auditor's key: the coordinator's work, done again with its own code."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fedlda.agents import solving
from fedlda.agents.inbox import Inbox
from fedlda.audit import agreement
from fedlda.audit.findings import Check, failed, passed
from fedlda.compute.executor import Executor
from fedlda.errors import MemberFault, Reason, Refusal
from fedlda.jobs.phases import Phase
from fedlda.maths.arrays import Floats
from fedlda.maths.lda import Projection
from fedlda.maths.shapley import NoShares
from fedlda.protocol import guards, result
from fedlda.protocol.join import check_keys
from fedlda.protocol.proofs import Claims

_CHECK_OF = {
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


@dataclass
class Replay:
    """Goes as far as the job went, or to the first fault that bars the way."""

    inbox: Inbox
    executor: Executor
    checks: list[Check] = field(default_factory=list)
    recomputed: Recomputed | None = None

    def run(self) -> "Replay":
        job, history = self.inbox.job, self.inbox.history
        unsolvable = False
        try:
            if history.stage > Phase.JOIN:
                check_keys(self.inbox.me, self.inbox.keys())
            self.repeat()
        except MemberFault as fault:
            name, cause = _CHECK_OF.get(fault.reason, "payloads"), f"Found: {fault.message}."
            self.checks.append(failed(name, job, fault.accused, cause))
            unsolvable = name not in ("payloads", "result hash")
        except Refusal:
            unsolvable = True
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
            "The published W, eigenvalues or centroids are not those of the data.",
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
        inbox, job, stage = self.inbox, self.inbox.job, self.inbox.history.stage
        if stage < Phase.MATCH:
            return
        ours = solving.match(inbox)
        if stage == Phase.MATCH:
            return
        theirs = inbox.common()
        self.judge(
            "match",
            np.array_equal(ours, theirs),
            f"The {len(ours):,} common tags are just those that all parties sent.",
            f"The {len(theirs):,} tags sent as common are not the {len(ours):,} that are.",
        )
        if Phase.SUBMIT not in inbox.history.deadlines:
            return
        shapes = inbox.shapes()
        if stage == Phase.SUBMIT:
            return

        guards.check_shapes(job.terms, shapes)
        scatter = solving.scatter(inbox, self.executor, shapes)
        self.note_unmasked()
        self._note_proven(Claims.of(shapes))
        solution = result.solve(job, shapes, scatter)
        found, worth = solution.projection(shapes), solution.worth(solution.working.contributions)
        self.recomputed = Recomputed(shapes.rows, shapes.classes, shapes.columns, found, worth)
        if stage == Phase.SOLVE:
            return

        told = inbox.solution(shapes)
        self.checks.append(passed("result hash", "The sealed result is the one on the chain."))
        self.judge_result(
            told.working.scatter_digest == scatter.digest,
            agreement.same_projection(scatter.moments.total, found, told.projection(shapes)),
            agreement.same_worth(worth, told.worth(told.working.contributions))
            and agreement.same_worth(worth, told.worth(told.result.contributions), result.DECIMALS),
        )
