"""A payload has one section for each audience: what goes into each, and what it is bound to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedlda.crypto.keys import frame
from fedlda.errors import BadPayload, Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase, Rule
from fedlda.wire.manifest import Manifest
from fedlda.wire.messages import Data


@dataclass(frozen=True)
class Draft:
    """A step's post before sealing: its messages by section, and its words for the chain."""

    messages: Mapping[str, Data] = field(default_factory=dict, repr=False)
    words: tuple[bytes, ...] = ()


def context(job: Job, phase: Phase, sender: int, section: str) -> bytes:
    return frame("part", job.id, int(phase), job.members[sender], section)


def check_manifest(manifest: Manifest, expected: Mapping[str, Rule], rows: int) -> None:
    """Anyone: the payload has just the sections and readers that its phase calls for."""
    if manifest.sections.keys() != expected.keys():
        raise BadPayload(Reason.MALFORMED, "a payload has the wrong sections for its phase")
    for name, rule in expected.items():
        section = manifest.sections[name]
        if [seat for seat, _ in section.keys] != list(rule.readers):
            raise BadPayload(Reason.MALFORMED, f"its {name} section is sealed to the wrong members")
        if section.size > rule.fixed_bytes + rows * rule.row_bytes:
            raise BadPayload(Reason.MALFORMED, f"its {name} section is oversized")
