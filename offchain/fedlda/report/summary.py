"""`summary.json`, and the same finding in a few lines."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from fedlda.errors import counted
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.maths.arrays import Floats
from fedlda.maths.budget import DELTA
from fedlda.maths.shapley import NoShares
from fedlda.maths.validation import Gain
from fedlda.protocol.publish import Result
from fedlda.protocol.shapes import Shapes
from fedlda.report.noise import best_step
from fedlda.report.quality import HELD_OUT, Quality
from fedlda.version import FORMAT

MUCH_NOISE = 0.1
_COSTLY = "Noise costs much here."
_HIDDEN = "The noise hides what the partners add."
GAUSSIAN = "The probabilities assume Gaussian classes, and can be far from the true rates."
_LITTLE = 0.01  # of the whole separation
_NO_SHARES = {
    NoShares.CHANCE: "The columns separate the classes no better than chance, so no party "
    "has a share.",
    NoShares.TOO_FEW_ROWS: "The rows are too few to tell so many columns from chance, so no party "
    "has a share.",
    NoShares.NOISE: "No separation stands out from the noise, so no party has a share.",
}


class Party(msgspec.Struct, frozen=True):
    name: str
    address: str
    columns: int
    shapley: float | None = None
    share: float | None = None
    alone: float | None = None
    without: float | None = None
    share_error: float | None = None  # its standard error from the noise
    coverage: float | None = None  # the weight on its share
    gain: Gain | None = None  # what the others lose on the hold-out without this partner

    @property
    def percent(self) -> str:
        error = self.share_error
        return f"{self.share:.0%} ± {error:.0%}" if error else f"{self.share:.1%}"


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
    calibrated: bool = False  # whether the initiator's probabilities were fitted to a hold-out
    holdout: str | None = None  # how the initiator chose it
    privacy: Privacy | None = None  # None in an exact job
    notices: list[str]
    cautions: list[str] = []  # those of the notices that change how the outputs should be read
    terms: str
    job: int
    contract: str
    chain_id: int
    result_hash: str

    def redundancies(self) -> list[str]:
        """A share rewards a copy as much as its original, so say who could be left out."""
        whole = sum(party.shapley or 0 for party in self.parties)
        said = [
            f"{party.name} adds almost nothing that the others lack: without it, at most "
            f"{_LITTLE:.0%} of the separation is lost. Its share is {party.percent}."
            for party in self.parties[1:]
            if party.without is not None
            and party.without <= _LITTLE * whole
            and (party.share_error or 0) <= 2 * _LITTLE
        ]
        if len(said) > 1:
            said.append("They may hold the same facts, so leave out one at a time.")
        return said

    def gains(self) -> list[tuple[str, Gain]]:
        """A lone partner's is the whole gain, which the finding states."""
        partners = self.parties[1:] if self.parties[2:] else []
        return [(party.name, party.gain) for party in partners if party.gain]

    def caveat(self) -> str | None:
        """What the figures and the probabilities do not show."""
        if self.quality and self.quality.measured_on == HELD_OUT:
            unfitted = f"The hold-out has too few people of some class to calibrate on. {GAUSSIAN}"
            return None if self.calibrated else unfitted
        said = "These are training figures, and new rows usually score lower."
        if self.class_names is None:
            return said
        return f"{said} {GAUSSIAN} A job with `holdout` measures the gain and calibrates them."

    def promise(self) -> str:
        return self.privacy.describe() if self.privacy else Terms(epsilon=None).promise()

    def advice(self) -> str | None:
        return next((notice for notice in self.notices if notice.startswith(_COSTLY)), None)

    def weighting(self) -> str | None:
        held = [
            f"{party.name} {party.coverage:.0%}"
            for party in self.parties
            if party.share is not None and party.coverage not in (None, 1)
        ]
        said = "A share is weighted by how many of the initiator's IDs its party holds"
        return f"{said}: {', '.join(held)}." if held else None

    def describe(self) -> str:
        lines = [self.finding, *self.cautions]
        if shares := [f"{p.name} {p.percent}" for p in self.parties if p.share is not None]:
            lines += filter(None, ["Shares: " + ", ".join(shares), self.weighting()])
        if quality := self.quality:
            lines += [
                f"Own gain of {name} in {quality.gain_in}, beyond the others: {gain.describe()}."
                for name, gain in self.gains()
            ]
        lines += self.redundancies()
        if self.eigenvalues:
            lines.append("Eigenvalues: " + " ".join(f"{value:.10g}" for value in self.eigenvalues))
        figures = self.quality.describe() if self.quality else None
        lines += filter(None, [figures, self.holdout, self.caveat(), self.promise(), self.advice()])
        lines.append(f"Job {self.job} is {self.status}. Result hash {self.result_hash}")
        return "\n".join(lines)


def parties_of(
    history: History,
    columns: Sequence[int],
    worth: Floats | NoShares,
    coverage: Sequence[float],
    names: Mapping[int, str],
) -> list[Party]:
    """Older formats have no `coverage`, and their `worth` has no errors."""
    job = history.job
    figures = [[]] * job.parties if isinstance(worth, NoShares) else worth.tolist()
    parties = [
        Party(names.get(seat, job.title(seat)), job.members[seat], columns[seat], *figures[seat])
        for seat in job.data_parties
    ]
    return [replace(party, coverage=held) for party, held in zip_longest(parties, coverage)]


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
    calibrated: bool = False,
    holdout: str | None = None,
    cautions: Sequence[str] = (),
    curved: Mapping[int, bool] | None = None,
) -> Summary:
    job, privacy = history.job, None
    if (epsilon := job.terms.epsilon) is not None:
        privacy = Privacy(epsilon, DELTA, result.noise_share, job.terms.promise())
    finding, costs = _finding(job, shapes, result, parties, quality), [_COSTLY]
    step = best_step(shapes, [party.name for party in parties], curved or {})
    if result.worth.read(job) is NoShares.NOISE:
        finding = f"{finding} {step}"
    elif _is_hidden(parties[1:]):
        finding = f"{finding} {_HIDDEN} {step}"
    else:
        costs.append(step)
    if result.noise_share >= MUCH_NOISE:
        notices = [*notices, " ".join(costs)]
    return Summary(
        version=FORMAT,
        finding=finding,
        status=history.phase.title,
        rows=shapes.rows,
        classes=shapes.classes,
        class_names=class_names,
        eigenvalues=result.eigenvalues,
        explained_variance_ratio=result.explained_variance_ratio,
        shrinkage=result.shrinkage,
        parties=parties,
        quality=quality,
        calibrated=calibrated,
        holdout=holdout,
        privacy=privacy,
        notices=[*notices, *result_notices(history, result), *cautions],
        cautions=list(cautions),
        terms=job.terms.describe(),
        job=job.number,
        contract=job.contract,
        chain_id=job.chain_id,
        result_hash="0x" + history.word(Phase.SOLVE, job.coordinator).hex(),
    )


def _is_hidden(partners: Sequence[Party]) -> bool:
    """No partner's share stands out from its error, though a large one may lie within it."""
    figures = [(party.share or 0, 2 * (party.share_error or 0)) for party in partners]
    return all(share <= margin for share, margin in figures) and any(
        margin > 5 * _LITTLE for _, margin in figures
    )


def _finding(
    job: Job, shapes: Shapes, result: Result, parties: list[Party], quality: Quality | None
) -> str:
    verdict = quality.verdict() if quality else None
    if isinstance(worth := result.worth.read(job), NoShares):
        return f"{verdict} {_NO_SHARES[worth]}" if verdict else _NO_SHARES[worth]
    if verdict:
        return verdict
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
