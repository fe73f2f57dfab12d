"""`summary.json`, and the same finding in a few lines."""

from collections.abc import Mapping, Sequence

import msgspec

from fedlda.errors import counted
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.maths.arrays import Floats
from fedlda.maths.budget import DELTA
from fedlda.maths.shapley import SHARE, NoShares
from fedlda.protocol.publish import Result
from fedlda.protocol.shapes import Shapes
from fedlda.report.scores import Quality
from fedlda.version import FORMAT

MUCH_NOISE = 0.1
LESS_NOISE = (
    "Noise costs much here. More shared rows, fewer columns, merging rare classes, or a larger "
    "epsilon would help."
)
_NO_SHARES = {
    NoShares.CHANCE: "The columns separate the classes no better than chance, so no party "
    "has a share.",
    NoShares.TOO_FEW_ROWS: "The rows are too few to tell so many columns from chance, so no party "
    "has a share.",
}


class Party(msgspec.Struct, frozen=True):
    name: str
    address: str
    columns: int
    shapley: float | None = None
    share: float | None = None
    alone: float | None = None
    without: float | None = None


class Privacy(msgspec.Struct, frozen=True):
    epsilon: float
    delta: float
    noise_share: float
    promise: str

    def describe(self) -> str:
        return f"{self.promise} About {self.noise_share:.0%} of the result is noise."


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    finding: str
    status: str
    rows: int
    classes: int
    class_names: list[str] | None = None
    eigenvalues: list[float]
    explained_variance_ratio: list[float]
    shrinkage: float
    parties: list[Party]
    quality: Quality | None = None
    privacy: Privacy | None = None  # None in an exact job
    notices: list[str]
    terms: str
    job: int
    contract: str
    chain_id: int
    result_hash: str

    def describe(self) -> str:
        lines = [self.finding]
        if self.eigenvalues:
            lines.append("Eigenvalues: " + " ".join(f"{value:.10g}" for value in self.eigenvalues))
        if shares := [f"{p.name} {p.share:.1%}" for p in self.parties if p.share is not None]:
            lines.append("Shares: " + ", ".join(shares))
        lines += [part.describe() for part in (self.quality, self.privacy) if part]
        if self.privacy and self.privacy.noise_share >= MUCH_NOISE:
            lines.append(LESS_NOISE)
        lines.append(f"Job {self.job} is {self.status}. Result hash {self.result_hash}")
        return "\n".join(lines)


class ScoringSummary(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    rows: int
    job: int
    contract: str
    trained_job: int
    result_hash: str
    notices: list[str]
    quality: Quality | None = None
    drift: dict[str, float] = {}  # each own column's population stability index

    def describe(self) -> str:
        done = (
            f"Job {self.job} scored {self.rows:,} rows with the models of job {self.trained_job}."
        )
        return f"{done}\n{self.quality.describe()}" if self.quality else done


def parties_of(
    history: History,
    columns: Sequence[int],
    worth: Floats | NoShares,
    names: Mapping[int, str],
    only_shares: bool = False,
) -> list[Party]:
    job = history.job
    figures = [[]] * job.parties if isinstance(worth, NoShares) else worth.tolist()
    if only_shares:
        figures = [row and [None, row[SHARE]] for row in figures]
    return [
        Party(names.get(seat, job.title(seat)), job.members[seat], columns[seat], *figures[seat])
        for seat in job.data_parties
    ]


def result_notices(history: History, result: Result) -> list[str]:
    terms, kept, notices = history.job.terms, len(result.eigenvalues), []
    if result.singular and terms.shrinkage is None:
        notices.append(
            f"The columns separate the classes perfectly, so shrinkage of {result.shrinkage:.3g} "
            "was applied. Is one of them a copy of the label?"
        )
    if result.lost:
        notices.append(
            f"Left out: {counted(result.lost, 'combination')} of columns from different parties, "
            "with under a ten-thousandth of their own spread. Do two parties hold near copies?"
        )
    if result.noise_share >= MUCH_NOISE:
        notices.append(LESS_NOISE)
    if kept < (terms.components or 0):
        notices.append(f"Only {kept} of the {terms.components} components separate anything.")
    return notices


def summarise(
    history: History,
    shapes: Shapes,
    result: Result,
    parties: list[Party],
    *,
    notices: Sequence[str] = (),
    class_names: list[str] | None = None,
    quality: Quality | None = None,
) -> Summary:
    job, privacy = history.job, None
    if (epsilon := job.terms.epsilon) is not None:
        privacy = Privacy(epsilon, DELTA, result.noise_share, job.terms.promise())
    return Summary(
        version=FORMAT,
        finding=_finding(history.job, shapes, result, parties),
        status=history.phase.title,
        rows=shapes.rows,
        classes=shapes.classes,
        class_names=class_names,
        eigenvalues=result.eigenvalues,
        explained_variance_ratio=result.explained_variance_ratio,
        shrinkage=result.shrinkage,
        parties=parties,
        quality=quality,
        privacy=privacy,
        notices=[*notices, *result_notices(history, result)],
        terms=job.terms.describe(),
        job=job.number,
        contract=job.contract,
        chain_id=job.chain_id,
        result_hash="0x" + history.word(Phase.SOLVE, job.coordinator).hex(),
    )


def _finding(job: Job, shapes: Shapes, result: Result, parties: list[Party]) -> str:
    if isinstance(worth := result.worth.read(job), NoShares):
        return _NO_SHARES[worth]
    if not result.eigenvalues:
        return "No component separates the classes."
    first, rows = result.eigenvalues[0], "rows" if job.terms.keep_unmatched else "shared rows"
    leader = max(parties, key=lambda party: party.share or 0)
    strength = f"account for {first / (1 + abs(first)):.0%} of the spread along the best component"
    if result.shrinkage:  # a shrunk eigenvalue is no longer a share of the spread
        strength = f"separate with a best eigenvalue of {first:.3g} after shrinkage"
    return (
        f"Across {shapes.rows:,} {rows}, the {shapes.classes} classes {strength}, and "
        f"{leader.name} contributes most, with {leader.share:.0%} of the separation."
    )
