"""Each kind of job as one table: who is due in a phase, what it sends, and who can read that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from fedlda.crypto.keys import KEY_BYTES
from fedlda.crypto.tags import TAG_BYTES
from fedlda.limits import (
    MAX_CLASSES,
    MAX_LABEL_WIDTH,
    MAX_PARTIES,
    MAX_PARTY_WIDTH,
    MAX_REQUESTS_BYTES,
    MAX_TOTAL_WIDTH,
)

if TYPE_CHECKING:
    from fedlda.jobs.job import Job

INITIATOR = 0  # a member's seat is its place in the job's list of members
CHECK_COLUMNS = 4
SKETCH_COLUMNS = 8
SMALL = 1 << 16
_ENTRY_BYTES = MAX_CLASSES + 16  # at most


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
class Rule:
    """Who can open one section of a payload, and how large it may be."""

    readers: Sequence[int]
    fixed_bytes: int = 0
    row_bytes: int = 0


type Rules = dict[str, Rule]


@dataclass(frozen=True)
class Turn:
    doing: str
    due: Callable[[Job], range]
    sections: Callable[[Job, int], Rules] = lambda job, sender: {}


type Turns = Mapping[Phase, Turn]


def _masks(job: Job, sender: int) -> Rules:
    return {"seed": Rule(job.data_parties, KEY_BYTES)}


def _tags(job: Job, sender: int) -> Rules:
    rules = {"tags": Rule(job.checkers, row_bytes=TAG_BYTES), "limit": Rule(job.checkers, SMALL)}
    if sender != INITIATOR:
        rules["waiver"] = Rule(job.checkers, 1)
    elif job.terms.holdout:
        rules["held out"] = Rule(job.checkers, row_bytes=1)
    return rules


def _match(job: Job, sender: int) -> Rules:
    rows = {f"rows {seat}": Rule((seat, *job.checkers), row_bytes=4) for seat in job.data_parties}
    return {
        "extent": Rule(job.seats, SMALL),
        "seeds": Rule(job.checkers, SMALL),
        "coverage": Rule((INITIATOR, *job.checkers), 8 * MAX_PARTIES),
        **rows,
    }


def _labels(job: Job, sender: int) -> Rules:
    rules = {"shape": Rule(job.seats, SMALL)}
    if sender == INITIATOR:
        rules["labels"] = Rule(job.participants, row_bytes=8 * MAX_LABEL_WIDTH)
    return rules


def _submit(job: Job, sender: int) -> Rules:
    widest = MAX_PARTY_WIDTH + 1 + CHECK_COLUMNS + SKETCH_COLUMNS * MAX_PARTIES
    return {"rows": Rule(job.checkers, row_bytes=8 * widest), "sums": Rule(job.checkers, 1 << 29)}


def _solve(job: Job, sender: int) -> Rules:
    return {
        "result": Rule(job.seats, SMALL + 8 * MAX_TOTAL_WIDTH * MAX_CLASSES),
        "centroids": Rule((INITIATOR, *job.checkers), SMALL + 8 * MAX_TOTAL_WIDTH * MAX_CLASSES),
        "working": Rule(job.checkers, SMALL),
    }


def _reduce(job: Job, sender: int) -> Rules:
    rules = {"bands": Rule((INITIATOR,), SMALL)}
    if job.terms.sends_parts:
        rules["part"] = Rule((INITIATOR,), row_bytes=8 * MAX_CLASSES)
        rules["known"] = Rule((INITIATOR,), SMALL, row_bytes=1)
    return rules


def _listing(job: Job, sender: int) -> Rules:
    if sender == INITIATOR and job.terms.asks:
        return {"tags": Rule(job.checkers), "signer": Rule(job.checkers, SMALL)}
    if sender == INITIATOR:
        return {"tags": Rule(job.checkers, row_bytes=TAG_BYTES)}
    return {
        "tags": Rule(job.checkers, row_bytes=TAG_BYTES),
        "entries": Rule(job.checkers, row_bytes=_ENTRY_BYTES),
        "header": Rule((INITIATOR, sender, *job.checkers), SMALL),
        "offer": Rule((INITIATOR,), SMALL),
    }


def _statement(job: Job, sender: int) -> Rules:
    readers = INITIATOR, *job.checkers
    rules = {f"counts {seat}": Rule((seat, *job.checkers), SMALL) for seat in job.participants}
    rules["answers"] = Rule(readers, row_bytes=_ENTRY_BYTES * len(job.participants))
    if job.terms.asks:
        rules["requests"] = Rule(readers, MAX_REQUESTS_BYTES)
    return rules


def _data_parties(job: Job) -> range:
    return job.data_parties


def _coordinator(job: Job) -> range:
    return job.checkers[:1]


TRAINING: Turns = {
    Phase.JOIN: Turn("members accept the terms and post their keys", lambda job: job.seats),
    Phase.MASKS: Turn("data parties agree on masks", _data_parties, _masks),
    Phase.TAGS: Turn("data parties send keyed hashes of their IDs", _data_parties, _tags),
    Phase.MATCH: Turn("the coordinator matches the rows", _coordinator, _match),
    Phase.LABELS: Turn("the initiator sends the label sets", _data_parties, _labels),
    Phase.SUBMIT: Turn("data parties send masked rows", _data_parties, _submit),
    Phase.SOLVE: Turn(
        "the coordinator checks, solves and posts the result's hash", _coordinator, _solve
    ),
    Phase.REDUCE: Turn("data parties reduce their rows", lambda job: job.participants, _reduce),
    Phase.CLOSE: Turn("the initiator confirms", lambda job: job.data_parties[:1]),
}
SCORING: Turns = {
    Phase.JOIN: TRAINING[Phase.JOIN],
    Phase.MASKS: TRAINING[Phase.MASKS],
    Phase.TAGS: Turn("participants list their customers", _data_parties, _listing),
    Phase.MATCH: Turn("the coordinator looks the applicants up", _coordinator, _statement),
    Phase.REDUCE: Turn("participants confirm their counts", lambda job: job.participants),
    Phase.CLOSE: TRAINING[Phase.CLOSE],
}
