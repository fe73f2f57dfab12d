"""The checks that take the auditor's key: the coordinator's work, done again with its own code."""

from dataclasses import dataclass, field

import numpy as np

from fedlda.agents import solving
from fedlda.agents.inbox import Inbox
from fedlda.audit.findings import Check, failed, passed
from fedlda.compute.executor import Executor
from fedlda.errors import MemberFault, Reason, Refusal
from fedlda.jobs.phases import Phase
from fedlda.protocol import guards, result
from fedlda.protocol.join import check_keys
from fedlda.protocol.labels import Shapes
from fedlda.protocol.result import Solution

_CHECK_OF = {
    Reason.POSITION: "position",
    Reason.CROSS_CHECK: "check columns",
    Reason.DECOY_CHECK: "decoy groups",
    Reason.NOT_SCATTER: "scatter",
    Reason.RESULT: "result hash",
}


@dataclass
class Replay:
    """Goes as far as the job went, or to the first fault that bars the way."""

    inbox: Inbox
    executor: Executor
    checks: list[Check] = field(default_factory=list)
    shapes: Shapes | None = None
    solution: Solution | None = None

    def run(self) -> "Replay":
        job = self.inbox.job
        published = (Phase.SOLVE, job.coordinator) in self.inbox.history.posts
        unsolvable = False
        try:
            self._repeat()
        except MemberFault as fault:
            name, cause = _CHECK_OF.get(fault.reason, "payloads"), f"Found: {fault.message}."
            self.checks.append(failed(name, job, fault.accused, cause))
            unsolvable = name not in ("payloads", "result hash")
        except Refusal:
            unsolvable = True
        if unsolvable and published:
            self._judge("result", False, "", "A result was published from input that gives none.")
        return self

    def _judge(self, name: str, ok: bool, so: str, otherwise: str) -> None:
        job = self.inbox.job
        self.checks.append(
            passed(name, so) if ok else failed(name, job, [job.coordinator], otherwise)
        )

    def _repeat(self) -> None:
        inbox, job, stage = self.inbox, self.inbox.job, self.inbox.history.stage
        if stage > Phase.JOIN:
            check_keys(inbox.me, inbox.keys())
        if stage < Phase.MATCH:
            return
        ours = solving.match(inbox)
        if stage == Phase.MATCH:
            return
        theirs = inbox.common()
        self._judge(
            "match",
            np.array_equal(ours, theirs),
            f"The {len(ours):,} common tags are just those that all parties sent.",
            f"The {len(theirs):,} tags sent as common are not the {len(ours):,} that are.",
        )
        if job.terms.scores or stage <= Phase.LABELS:
            return
        shapes = self.shapes = inbox.shapes()
        if stage == Phase.SUBMIT:
            return

        guards.check_shapes(job.terms, shapes)
        scatter = solving.scatter(inbox, self.executor, shapes)
        self.checks.append(passed("position", "It opens the initiator's commitment."))
        self.checks.append(passed("check columns", "Every masked product agrees with them."))
        if not job.terms.clear_labels:
            self.checks.append(passed("decoy groups", "Each follows from the true class sums."))
        self.checks.append(passed("scatter", "St and Sw are positive semidefinite."))
        solution = self.solution = result.solve(job, shapes, scatter)
        if stage == Phase.SOLVE:
            return

        published = inbox.solution(shapes)
        self.checks.append(passed("result hash", "The sealed result is the one on the chain."))
        self._judge(
            "total scatter",
            published.working.scatter_digest == scatter.digest,
            "St and the class sums are the coordinator's, bit for bit.",
            "The coordinator did not solve from the sums that the payloads give.",
        )
        self._judge(
            "projection",
            result.projections_agree(shapes, scatter.moments, solution, published),
            f"W, the eigenvalues and the centroids agree within {result.TOLERANCE:g}.",
            "The published W, eigenvalues or centroids are not those of the data.",
        )
        self._judge(
            "contributions",
            result.contributions_agree(solution, published),
            "They agree with those published.",
            "The published contributions are not those of the data.",
        )
