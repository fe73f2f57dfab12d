"""`summary.json` of a scoring job."""

from typing import Any

import msgspec

from fedlda.encoding.coverage import Coverage
from fedlda.encoding.model import Model
from fedlda.errors import counted
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.report.quality import Quality
from fedlda.version import FORMAT


class ScoringSummary(msgspec.Struct, frozen=True, omit_defaults=True):
    version: int
    rows: int  # that the initiator scored, or that a participant was found for
    job: int
    contract: str
    trained_job: int
    result_hash: str
    notices: list[str]
    seat: int = INITIATOR
    asked: int | None = None  # how many people the initiator asked about
    quality: Quality | None = None
    drift: dict[str, float] = {}  # each own column's population stability index
    coverage: list[Coverage] = []

    @classmethod
    def of(
        cls, job: Job, model: Model, rows: int, notices: list[str], **more: Any
    ) -> ScoringSummary:
        return cls(
            FORMAT,
            rows,
            job.number,
            job.contract,
            model.job,
            model.result_hash,
            notices,
            model.seat,
            **more,
        )

    @property
    def finding(self) -> str:
        models = f"with the models of job {self.trained_job}"
        if self.seat == INITIATOR:
            return f"Job {self.job} scored {counted(self.rows, 'row')} {models}."
        asked = counted(self.asked or 0, "applicant")
        return f"Job {self.job} asked about {asked} {models}. We were found for {self.rows:,}."

    def describe(self) -> str:
        figures = [self.quality.verdict(), self.quality.describe()] if self.quality else []
        return "\n".join(filter(None, [self.finding, *figures]))
