"""A job and its members."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

from fedlda.crypto.keys import commit
from fedlda.errors import InputError
from fedlda.jobs.phases import SCORING, TRAINING, Phase, Rules, Turns
from fedlda.jobs.terms import METHOD, Terms, decode_terms
from fedlda.version import FORMAT


@dataclass(frozen=True)
class Job:
    chain_id: int
    contract: str
    number: int
    members: tuple[str, ...]  # addresses: the data parties, the coordinator, then any auditor
    parties: int
    terms: Terms
    readable: bool = True  # if not, `terms` holds only what the contract enforces
    version: ClassVar[int] = FORMAT
    method: ClassVar[tuple[str, ...]] = METHOD  # the terms that its format has

    @classmethod
    def created(cls, chain_id: int, contract: str, event: Mapping[str, Any]) -> Self:
        """From the contract's event `Created`."""
        timeout, scores = event["timeout"], event["scores"]
        terms = decode_terms(timeout, scores, event["method"], cls.version, cls.method)
        enforced = Terms(timeout=timeout, scores=scores or None, joint=bool(scores))
        members, parties = tuple(event["members"]), event["parties"]
        return cls(
            chain_id, contract, event["job"], members, parties, terms or enforced, bool(terms)
        )

    @property
    def stated_terms(self) -> dict[str, Any]:
        """As its certificate holds them."""
        stated = (*self.method, "timeout", "scores")
        return {name: value for name, value in asdict(self.terms).items() if name in stated}

    @property
    def sums_parts(self) -> bool:
        """Whether the initiator gets a masked sum of the parts, which has a guard of its own."""
        return self.terms.sends_parts and not self.terms.sends_bands

    @property
    def gets_verdict(self) -> bool:
        return bool(self.auditors)

    @cached_property
    def id(self) -> bytes:
        """Goes into every key and commitment, so that none serves in another job."""
        return commit("job", self.version, self.chain_id, self.contract, self.number)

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
    def turns(self) -> Turns:
        return SCORING if self.terms.scores else TRAINING

    def after(self, phase: Phase) -> Phase:
        return next((later for later in self.turns if later > phase), Phase.DONE)

    def due(self, phase: Phase) -> range:
        return self.turns[phase].due(self) if phase in self.turns else range(0)

    def sections(self, phase: Phase, sender: int) -> Rules:
        return self.turns[phase].sections(self, sender)

    def describe_terms(self) -> str:
        return (
            self.terms.describe() if self.readable else "unknown to this release, or out of range"
        )

    def require_playable(self) -> None:
        if not self.readable:
            raise InputError(
                f"The terms of job {self.number} are {self.describe_terms()}.",
                "Ask its initiator to create it again, with the same release as yours.",
            )

    def role(self, seat: int) -> str:
        if seat < self.parties:
            return "participant" if seat else "initiator"
        return "coordinator" if seat == self.coordinator else "auditor"

    def title(self, seat: int) -> str:
        return f"participant {seat}" if seat in self.participants else self.role(seat)

    def describe(self, *seats: int, joiner: str = ", ") -> str:
        return joiner.join(f"{self.title(seat)} {self.members[seat]}" for seat in seats)
