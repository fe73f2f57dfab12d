"""Every expected failure: whose it is, and what to try.

A message names a setting by its Python keyword, in backticks. The command line shows it as a flag.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum


class Reason(IntEnum):
    """Why a member stopped a job. The numbers are the contract's."""

    OWN_DATA = 0
    NO_SHARED_ROWS = 1
    GUARD = 2
    COMPONENTS = 3
    DEGENERATE = 4
    UNAVAILABLE = 5
    MALFORMED = 6
    UNDECRYPTABLE = 7
    PAIR_COMMITMENT = 8
    SEED_COMMITMENT = 9
    POSITION = 10
    MATCH = 11
    CROSS_CHECK = 12
    DECOY_CHECK = 13
    NOT_SCATTER = 14
    RESULT = 15
    JOINT_SUM = 16
    OWN_BLOCK = 17
    CROSS_BLOCK = 18
    LABEL_SETS = 19
    HOLDOUT = 20
    POLICY = 21
    QUOTA = 22
    MODEL = 23
    DRIFT = 24
    OTHER = 25

    @property
    def text(self) -> str:
        return _REASONS[self]


_REASONS = {
    Reason.OWN_DATA: "it cannot go on with its own data",
    Reason.NO_SHARED_ROWS: "the data parties have no shared rows",
    Reason.GUARD: "a privacy guard refused the job",
    Reason.COMPONENTS: "the data cannot give the components asked for",
    Reason.DEGENERATE: "the columns do not vary within the classes",
    Reason.UNAVAILABLE: "a payload is missing or does not match its CID",
    Reason.MALFORMED: "a payload is malformed",
    Reason.UNDECRYPTABLE: "a payload cannot be decrypted",
    Reason.PAIR_COMMITMENT: "a pair commitment is wrong",
    Reason.SEED_COMMITMENT: "a mask seed does not match its commitment",
    Reason.POSITION: "the position does not open its commitment",
    Reason.MATCH: "the rows are matched wrongly",
    Reason.CROSS_CHECK: "a masked product fails its check columns",
    Reason.DECOY_CHECK: "the class sums fail the decoy check",
    Reason.NOT_SCATTER: "the reported scatter cannot come from real rows",
    Reason.RESULT: "the result is wrong or does not match its hash",
    Reason.JOINT_SUM: "the joint parts do not add up to the projection",
    Reason.OWN_BLOCK: "what a party reports of its own columns fails its proof",
    Reason.CROSS_BLOCK: "the products between participants fail their proof",
    Reason.LABEL_SETS: "the labels, their counts or the initiator's class sums fail their proof",
    Reason.HOLDOUT: "more rows are held out than a participant allows",
    Reason.POLICY: "the members or terms are past its policy",
    Reason.QUOTA: "the initiator has used up its quota",
    Reason.MODEL: "it lacks the trained job's model",
    Reason.DRIFT: "its new rows are plainly unlike its training rows",
    Reason.OTHER: "it gives no reason",
}


class FedldaError(Exception):
    """An expected failure. `hint` says what to try."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".rstrip()


class InputError(FedldaError):
    """Our own file, option or folder is at fault."""

    exit_status = 2


class Refusal(InputError):
    """The job cannot go on, and nobody lied. Only `reason` reaches the other members."""

    def __init__(self, reason: Reason, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.args, self.reason = (reason, message, hint), reason


class ServiceError(FedldaError):
    """Our own chain node, IPFS node or cluster failed. The job stands, and can be resumed."""


class JobFailed(FedldaError):
    """The job ended as Failed or Disputed."""


class Unexpected(JobFailed):
    """A defect in fedlda or a library stopped our agent, which ended the job if it still ran."""


class BadPayload(FedldaError):
    """Bytes from another member are wrong. `blaming` adds who sent them."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.args, self.reason = (reason, message), reason


class MemberFault(FedldaError):
    """One of the members in the `accused` seats broke the protocol."""

    def __init__(self, accused: tuple[int, ...], reason: Reason, message: str = "") -> None:
        super().__init__(message or reason.text)
        self.args, self.accused, self.reason = (accused, reason, message), accused, reason


def counted(number: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def place_of(error: BaseException) -> str:
    """The text of an unexpected error could hold a row or a secret, so only this is told."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{frame.filename.rsplit('/')[-1]}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}"


@contextmanager
def blaming(sender: int) -> Iterator[None]:
    try:
        yield
    except BadPayload as error:
        raise MemberFault((sender,), error.reason, error.message) from error
