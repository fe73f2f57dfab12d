"""The one table of what each post carries, who can read it, and how large it may be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fedlda.crypto.keys import KEY_BYTES, frame
from fedlda.crypto.tags import TAG_BYTES
from fedlda.errors import BadPayload, Reason
from fedlda.limits import MAX_CLASSES, MAX_LABEL_WIDTH, MAX_PARTY_WIDTH, MAX_TOTAL_WIDTH
from fedlda.protocol.job import INITIATOR, Job, Phase
from fedlda.protocol.manifest import Manifest
from fedlda.protocol.wire import Data

CHECK_COLUMNS = 4
_SMALL = 1 << 16
_WIDEST = MAX_PARTY_WIDTH + CHECK_COLUMNS


@dataclass(frozen=True)
class Draft:
    """A step's post before sealing: its messages by part, and its words for the chain."""

    messages: Mapping[str, Data] = field(default_factory=dict, repr=False)
    words: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Rule:
    readers: Sequence[int]
    fixed_bytes: int = 0
    row_bytes: int = 0


def rules(job: Job, phase: Phase, sender: int) -> dict[str, Rule]:
    match phase:
        case Phase.MASKS:
            return {"seed": Rule(job.data_parties, KEY_BYTES)}
        case Phase.TAGS:
            return {"tags": Rule(job.checkers, row_bytes=TAG_BYTES)}
        case Phase.MATCH:
            return {"common": Rule(job.seats, row_bytes=TAG_BYTES)}
        case Phase.LABELS:
            labels = {"labels": Rule(job.participants, row_bytes=8 * MAX_LABEL_WIDTH)}
            return {"shape": Rule(job.seats, _SMALL)} | (labels if sender == INITIATOR else {})
        case Phase.SUBMIT:
            side = MAX_TOTAL_WIDTH + MAX_LABEL_WIDTH + _SMALL // 64
            return {
                "rows": Rule(job.checkers, row_bytes=8 * _WIDEST),
                "sums": Rule(job.checkers, 8 * side * side),
            }
        case Phase.SOLVE:
            return {
                "result": Rule(job.seats, _SMALL + 8 * MAX_TOTAL_WIDTH * MAX_CLASSES),
                "centroids": Rule((INITIATOR, *job.checkers), _SMALL + 8 * MAX_CLASSES**2),
                "working": Rule(job.checkers, _SMALL),
            }
        case Phase.REDUCE if job.terms.joint:
            return {"part": Rule((INITIATOR,), row_bytes=8 * MAX_CLASSES)}
    return {}


def context(job: Job, phase: Phase, sender: int, part: str) -> bytes:
    return frame("part", job.id, int(phase), job.members[sender], part)


def check_manifest(manifest: Manifest, expected: Mapping[str, Rule], rows: int) -> None:
    """Anyone: the payload has just the parts and readers that its phase calls for."""
    if manifest.parts.keys() != expected.keys():
        raise BadPayload(Reason.MALFORMED, "a payload has the wrong parts for its phase")
    for name, rule in expected.items():
        part = manifest.parts[name]
        if [seat for seat, _ in part.keys] != list(rule.readers):
            raise BadPayload(Reason.MALFORMED, f"its {name} part is sealed to the wrong members")
        if part.size > rule.fixed_bytes + rows * rule.row_bytes:
            raise BadPayload(Reason.MALFORMED, f"its {name} part is oversized")
