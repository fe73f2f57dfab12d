"""The first contract, and the jobs on it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from fedlda.crypto.keys import commit
from fedlda.format2.job import Job2
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase, Rule, Rules, Turns
from fedlda.jobs.terms import Terms
from fedlda.ledger.abi import Contract

_ONE = 10**18
_SMALL = 1 << 16


def _labels(job: Job, sender: int) -> Rules:
    labels = {"labels": Rule(job.participants, row_bytes=8 * 1024)} if sender == INITIATOR else {}
    return {"shape": Rule(job.seats, _SMALL)} | labels


_SECTIONS: dict[Phase, Callable[[Job, int], Rules]] = {
    Phase.MASKS: lambda job, _: {"seed": Rule(job.data_parties, 32)},
    Phase.TAGS: lambda job, _: {"tags": Rule(job.checkers, row_bytes=16)},
    Phase.MATCH: lambda job, _: {"common": Rule(job.seats, row_bytes=16)},
    Phase.LABELS: _labels,
    Phase.SUBMIT: lambda job, _: {
        "rows": Rule(job.checkers, row_bytes=8 * 2004),
        "sums": Rule(job.checkers, 8 * 6048**2),
    },
    Phase.SOLVE: lambda job, _: {
        "result": Rule(job.seats, _SMALL + 8 * 4000 * 100),
        "centroids": Rule((INITIATOR, *job.checkers), _SMALL + 8 * 100**2),
        "working": Rule(job.checkers, _SMALL),
    },
    Phase.REDUCE: lambda job, _: (
        {"part": Rule((INITIATOR,), row_bytes=8 * 100)} if job.terms.joint else {}
    ),
}


class Job1(Job2):
    version: ClassVar[int] = 1

    @cached_property
    def id(self) -> bytes:
        return commit("job", self.chain_id, self.contract, self.number)

    @property
    def gets_verdict(self) -> bool:
        return False

    @property
    def turns(self) -> Turns:
        """The same members are due as today, with other payloads."""
        return {
            phase: replace(turn, sections=_SECTIONS.get(phase, lambda job, sender: {}))
            for phase, turn in super().turns.items()
        }


def _job(chain_id: int, address: str, created: Mapping[str, Any]) -> Job:
    given = created["terms"]
    terms = Terms(
        components=given["components"] or None,
        min_eigenvalue=min(given["minEigenvalue"] / _ONE, 1e20) or None,
        label_sets=given["labelSets"],
        clear_labels=given["clearLabels"],
        shrinkage=(None, "auto", given["shrinkageAmount"] / _ONE)[given["shrinkage"]],
        joint=given["joint"],
        accept_exposure=given["acceptExposure"],
        exact_ids=given["exactIds"],
        timeout=given["timeout"],
        scores=given["scores"] or None,
    )
    members = tuple(created["members"])
    return Job1(chain_id, address, created["job"], members, created["parties"], terms)


CONTRACT = Contract("fedlda.format1", _job)
