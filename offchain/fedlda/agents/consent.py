"""What a data party has agreed to on its own command line."""

from dataclasses import dataclass

from fedlda.errors import InputError
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR


@dataclass(frozen=True)
class Consent:
    trusted: tuple[str, ...] = ()
    joint: bool = False
    clear_labels: bool = False
    accept_exposure: bool = False

    def check(self, job: Job, seat: int) -> None:
        """The initiator chose the members. Each term must be repeated by those whom it exposes."""
        terms, leads = job.terms, seat == INITIATOR
        strangers = [s for s in job.checkers if job.members[s] not in self.trusted]
        if strangers and not leads:
            raise InputError(
                f"Job {job.number} names {job.describe(*strangers, joiner=' and ')}, whom you have "
                "not trusted. Together with any data party, either role could read all your rows.",
                "Make sure, outside the chain, that the address is a neutral party's. Then pass "
                "`trust` with it.",
            )
        exposures = {
            "`joint`": (
                terms.joint and not leads and not self.joint,
                "the initiator gets the sum of the participants' parts for each row",
            ),
            "`clear_labels`": (
                terms.clear_labels and leads and not self.clear_labels,
                "participants can usually work out every row's class",
            ),
            "`accept_exposure`": (
                terms.accept_exposure and not self.accept_exposure,
                "the guards that keep the result from singling people out are lifted",
            ),
        }
        for option, (lacking, meaning) in exposures.items():
            if lacking:
                raise InputError(
                    f"Job {job.number} has the term {option}: {meaning}.",
                    f"If you agree, pass {option} too.",
                )
