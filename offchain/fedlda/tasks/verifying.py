"""`verify`: certificates, held to the contract or the auditors that its user names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from fedlda.audit.bill import Bill, add_up, by_contract
from fedlda.audit.certificate import Certificate, chain_problems, signature_problems
from fedlda.errors import InputError
from fedlda.jobs.phases import Phase
from fedlda.ledger.accounts import parse_address
from fedlda.tasks.formats import read_certificate
from fedlda.tasks.services import Services
from fedlda.version import FORMAT

if TYPE_CHECKING:
    from fedlda.ledger.ledger import Ledger


class Checked(msgspec.Struct, frozen=True):
    file: str
    ok: bool  # it is sound, and its job is Done with a pass
    problems: list[str]  # none if it is sound
    job: int | None = None
    status: str | None = None
    verdict: str | None = None
    signer: str | None = None
    finding: str = ""


class Verification(msgspec.Struct, frozen=True):
    version: int
    ok: bool
    checked: Literal["signature", "chain"]
    certificates: list[Checked]
    bill: Bill

    def describe(self) -> str:
        held = "The chain holds this certificate."
        if self.checked == "signature":
            held = "Only the signature was checked."
        paragraphs = [
            "\n".join([f"The certificate {one.file} is NOT sound.", *one.problems])
            if one.problems
            else f"{one.finding}\nSigned by the job's auditor, {one.signer}. {held}"
            for one in self.certificates
        ]
        if (failing := sum(not one.ok for one in self.certificates)) and len(paragraphs) > 1:
            paragraphs.append(f"Not passed: {failing} of {len(self.certificates)} certificates.")
        return "\n\n".join(filter(None, [*paragraphs, self.bill.describe()]))


class _Verifier:
    """The contract that a certificate names proves nothing by itself.

    A constructor can fill it with any job that it likes, and then leave our code in it.
    """

    def __init__(self, services: Services, auditors: Sequence[str]) -> None:
        self._services, self._auditors = services, [*map(parse_address, auditors)]
        self._contract = services.contract and parse_address(services.contract)
        self._ledgers: dict[str, Ledger] = {}
        self.sound: dict[tuple[int, str, int, str], Certificate] = {}  # one for each job
        if services.rpc and self._contract:
            self._ledger(self._contract)

    def _ledger(self, contract: str) -> Ledger:
        if contract not in self._ledgers:
            self._ledgers[contract] = replace(self._services, contract=contract).ledger().verified()
        return self._ledgers[contract]

    def check(self, file: Path) -> Checked:
        try:
            certificate = read_certificate(file)
            problems = self._problems(certificate) or self._admit(certificate)
        except InputError as error:  # the other certificates still count
            return Checked(str(file), ok=False, problems=[str(error)])
        passes = (certificate.status, certificate.verdict) == (Phase.DONE.title, "pass")
        return Checked(
            file=str(file),
            ok=passes and not problems,
            problems=problems,
            job=certificate.job,
            status=certificate.status,
            verdict=certificate.verdict,
            signer=certificate.signer,
            finding="" if problems else certificate.describe(),
        )

    def _problems(self, certificate: Certificate) -> list[str]:
        if problems := signature_problems(certificate, self._auditors):
            return problems
        if self._contract and certificate.contract != self._contract:
            return [f"It is of contract {certificate.contract}, and you named {self._contract}."]
        if not (self._auditors or (self._contract and self._services.rpc)):
            return [
                f"It is signed by {certificate.signer}, but anyone can sign one.",
                "Say what you trust: pass `rpc` and `contract`, or `auditor`.",
            ]
        if not self._services.rpc:
            return []
        history = self._ledger(certificate.contract).history(certificate.job)
        return chain_problems(certificate, history)

    def _admit(self, certificate: Certificate) -> list[str]:
        job = certificate.chain_id, certificate.contract, certificate.job, certificate.created_in
        if self.sound.setdefault(job, certificate).digest != certificate.digest:
            return ["Another of these certificates is for the same job, and differs from it."]
        return []

    def missing(self) -> Iterator[tuple[str, int]]:
        """Each initiator's other scoring jobs, between its first and last certified ones."""
        certified: dict[tuple[str, str], set[int]] = defaultdict(set)
        for certificate in self.sound.values():
            certified[certificate.contract, certificate.initiator].add(certificate.job)
        for (contract, initiator), numbers in certified.items():
            ledger, span = self._ledger(contract), range(min(numbers), max(numbers))
            for number in ledger.jobs_of(initiator) if span else ():
                if number in span and number not in numbers and not ledger.trains(number):
                    yield contract, number


def verify_files(
    files: Iterable[Path], services: Services, auditors: Sequence[str]
) -> Verification:
    verifier = _Verifier(services, auditors)
    checked = [verifier.check(file) for file in files]
    missing = by_contract(verifier.missing()) if services.rpc else None
    return Verification(
        version=FORMAT,
        ok=all(one.ok for one in checked),
        checked="chain" if services.rpc else "signature",
        certificates=checked,
        bill=add_up(verifier.sound.values(), missing),
    )
