"""What the certificates of many scoring jobs add up to."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from fedlda.audit.certificate import Certificate, Share
from fedlda.errors import counted
from fedlda.jobs.phases import Phase


class Total(msgspec.Struct, frozen=True):
    """For each initiator apart: anyone can make jobs of their own on a contract."""

    initiator: str
    participant: str
    jobs: int
    found: int
    at_most: int  # with its allowance in each job that has no statement


class Jobs(msgspec.Struct, frozen=True):
    contract: str
    numbers: list[int]


class Bill(msgspec.Struct, frozen=True):
    totals: list[Total]
    upper_bound_only: list[Jobs]
    uncounted: list[Jobs]  # they may have given answers, and their certificates state no counts
    missing: list[Jobs] | None  # None without a chain

    def describe(self) -> str:
        lines = [
            f"Participant {total.participant} was found for {total.found:,}"
            + f" (at most {total.at_most:,})" * (total.at_most > total.found)
            + f" in {counted(total.jobs, 'scoring job')} of {total.initiator}."
            for total in self.totals
        ]
        remarks = {
            "Only an upper bound, the allowance, is known for": self.upper_bound_only,
            "The certificate has no counts for": self.uncounted,
            "Sound certificates are missing for scoring": self.missing or [],
        }
        lines += [
            f"{remark} job{'s' * (len(jobs.numbers) > 1)} {', '.join(map(str, jobs.numbers))} "
            f"of contract {jobs.contract}."
            for remark, listed in remarks.items()
            for jobs in listed
        ]
        if self.totals and self.missing is None:
            lines.append("Pass `rpc` to learn whether any job's certificate is missing.")
        return "\n".join(lines)


def by_contract(jobs: Iterable[tuple[str, int]]) -> list[Jobs]:
    numbers = defaultdict(list)
    for contract, number in sorted(set(jobs)):
        numbers[contract].append(number)
    return [Jobs(contract, listed) for contract, listed in numbers.items()]


def _most(party: Share) -> int:
    return (party.allowance or 0) if party.found is None else party.found


def add_up(certificates: Iterable[Certificate], missing: list[Jobs] | None) -> Bill:
    """From sound certificates, one for each job. A job that failed counts too."""
    owed: dict[tuple[str, str], list[Share]] = defaultdict(list)
    bounded, uncounted = [], []
    for certificate in certificates:
        if not certificate.terms.get("scores"):
            continue
        job = certificate.contract, certificate.job
        for party in certificate.parties[1:]:
            if party.found is not None or party.allowance is not None:
                owed[certificate.initiator, party.address].append(party)
                if party.found is None:
                    bounded.append(job)
            elif certificate.asks or certificate.status == Phase.DONE.title:
                uncounted.append(job)
    totals = [
        Total(
            initiator,
            participant,
            jobs=len(parties),
            found=sum(party.found or 0 for party in parties),
            at_most=sum(map(_most, parties)),
        )
        for (initiator, participant), parties in owed.items()
    ]
    return Bill(totals, by_contract(bounded), by_contract(uncounted), missing)
