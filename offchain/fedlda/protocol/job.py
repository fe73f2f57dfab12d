"""A job: its members, its terms, and who is due in each phase."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from numbers import Integral, Real

from fedlda.crypto.keys import commit
from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES, MAX_LABEL_SETS, MAX_TIMEOUT
from fedlda.maths.lda import Shrinkage

INITIATOR = 0  # a member's seat is its place in the job's list of members


class Phase(IntEnum):
    """The numbers are the contract's."""

    JOIN = 0
    MASKS = 1
    TAGS = 2
    MATCH = 3
    LABELS = 4
    SUBMIT = 5
    SOLVE = 6
    REDUCE = 7
    CLOSE = 8
    DONE = 9
    FAILED = 10
    DISPUTED = 11

    @property
    def title(self) -> str:
        return self.name.title()


@dataclass(frozen=True)
class Terms:
    components: int | None = None
    min_eigenvalue: float | None = None
    label_sets: int = 3
    clear_labels: bool = False
    shrinkage: Shrinkage = None
    joint: bool = False
    accept_exposure: bool = False
    exact_ids: bool = False
    timeout: int = 3600
    scores: int | None = None

    def __post_init__(self) -> None:
        if self.components is not None and self.min_eigenvalue is not None:
            raise InputError("Give `n_components` or `min_eigenvalue`, not both.")
        _require("`n_components`", self.components, 1, MAX_CLASSES - 1, Integral)
        _require("`min_eigenvalue`", self.min_eigenvalue, 0, 1e20)
        _require("`label_sets`", self.label_sets, 2, MAX_LABEL_SETS, Integral)
        _require("`timeout`", self.timeout, 1, MAX_TIMEOUT, Integral)
        _require("`score`", self.scores, 1, 2**63, Integral)
        if self.shrinkage != "auto":
            _require("`shrinkage`", self.shrinkage, 0, 1)

    def describe(self) -> str:
        if self.scores:
            words = [f"scores new rows with the models of job {self.scores}"]
        else:
            threshold = self.min_eigenvalue and f"eigenvalues above {self.min_eigenvalue:g}"
            words = [
                threshold or f"{self.components or 'all'} components",
                f"{self.label_sets} {'clear' if self.clear_labels else 'padded'} label sets",
                f"shrinkage {'only if singular' if self.shrinkage is None else self.shrinkage}",
            ]
        flags = {
            "joint": self.joint,
            "no guards": self.accept_exposure,
            "exact IDs": self.exact_ids,
        }
        words += [word for word, chosen in flags.items() if chosen]
        return ", ".join([*words, f"{self.timeout} s per phase"])


def _require(option: str, value: object, low: float, high: float, kind: type = object) -> None:
    if value is None:
        return
    if not (isinstance(value, Real) and isinstance(value, kind) and low <= float(value) <= high):
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{option} must be {noun} from {low} to {high}, not {value!r}.")


@dataclass(frozen=True)
class Job:
    chain_id: int
    contract: str
    number: int
    members: tuple[str, ...]  # addresses: the data parties, the coordinator, then any auditor
    parties: int
    terms: Terms

    @cached_property
    def id(self) -> bytes:
        """Goes into every key and commitment, so that none serves in another job."""
        return commit("job", self.chain_id, self.contract, self.number)

    @property
    def seats(self) -> range:
        return range(len(self.members))

    @property
    def data_parties(self) -> range:
        return range(self.parties)

    @property
    def participants(self) -> range:
        return range(1, self.parties)

    @property
    def coordinator(self) -> int:
        return self.parties

    @property
    def checkers(self) -> range:
        """The coordinator and any auditor."""
        return self.seats[self.parties :]

    @property
    def auditors(self) -> range:
        return self.checkers[1:]

    @property
    def phases(self) -> list[Phase]:
        skipped = (Phase.LABELS, Phase.SUBMIT, Phase.SOLVE) if self.terms.scores else ()
        return [phase for phase in Phase if phase < Phase.DONE and phase not in skipped]

    def after(self, phase: Phase) -> Phase:
        return next((later for later in self.phases if later > phase), Phase.DONE)

    def due(self, phase: Phase) -> range:
        return {
            Phase.JOIN: self.seats,
            Phase.MASKS: self.data_parties,
            Phase.TAGS: self.data_parties,
            Phase.MATCH: self.checkers[:1],
            Phase.LABELS: self.data_parties,
            Phase.SUBMIT: self.data_parties,
            Phase.SOLVE: self.checkers[:1],
            Phase.REDUCE: self.participants,
            Phase.CLOSE: self.data_parties[:1],
        }.get(phase, range(0))

    def role(self, seat: int) -> str:
        if seat < self.parties:
            return "participant" if seat else "initiator"
        return "coordinator" if seat == self.coordinator else "auditor"

    def title(self, seat: int) -> str:
        return f"participant {seat}" if seat in self.participants else self.role(seat)

    def describe(self, *seats: int, joiner: str = ", ") -> str:
        return joiner.join(f"{self.title(seat)} {self.members[seat]}" for seat in seats)
