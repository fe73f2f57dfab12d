"""The auditor's signed word on an ended job. Checking it takes no payload and no secret."""

import secrets
from collections.abc import Collection
from typing import Annotated, Any, Literal

import msgspec
from eth_account.signers.local import LocalAccount
from msgspec.structs import replace

from fedlda.audit.findings import Audit, Check, LookupCounts
from fedlda.crypto.keys import commit_document
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.ledger import signatures

CERTIFICATE = "certificate.json"


class Share(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    address: str
    share: float  # a fraction, rounded to a whole percent; 0 where the job gives no shares
    model_digest: str | None
    share_error: float | None = None
    coverage: float | None = None
    # A participant's `LookupCounts` in a scoring job.
    listed: int | None = None
    allowance: int | None = None
    found: int | None = None

    def describe(self) -> str:
        error = f" ± {self.share_error:.0%}" if self.share_error else ""
        return f"{self.name} {self.share:.0%}{error}"


class Certificate(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: int
    verdict: Literal["pass", "fail"]
    chain_id: int
    contract: str
    job: Annotated[int, msgspec.Meta(ge=1, le=2**62)]
    created_in: str  # the block's hash
    status: str
    members: dict[str, str]
    terms: dict[str, Any]
    result_hash: str | None
    parties: list[Share]
    has_shares: bool
    initiator_ids: int | None = None
    rows: int | None = None
    asks: int | None = None
    stopped_by: list[str] = []
    checks: list[Check]
    not_verified: list[str]
    salt: str = ""  # without it, the shares could be guessed from the hash on the chain
    signature: str = ""

    def unsigned(self) -> dict[str, Any]:
        document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return document | {"signature": ""}

    @property
    def digest(self) -> bytes:
        """This is signed, and goes on the chain."""
        return commit_document("certificate", self.unsigned())

    @property
    def initiator(self) -> str:
        return self.members.get("initiator", "")

    @property
    def signer(self) -> str | None:
        return signatures.signer(self.digest, self.signature)

    def describe(self) -> str:
        lines = [
            f"Job {self.job} of contract {self.contract} is {self.status}. Verdict: {self.verdict}."
        ]
        lines.append(f"Members: {', '.join(f'{role} {at}' for role, at in self.members.items())}")
        if self.stopped_by:
            lines.append(f"It was stopped by {', '.join(self.stopped_by)}.")
        lines += [f"  FAIL  {check.name}: {check.detail}" for check in self.checks if not check.ok]
        if self.has_shares:
            lines.append("Shares: " + ", ".join(party.describe() for party in self.parties))
        return "\n".join(lines)


def _hex(word: bytes | None) -> str | None:
    return None if word is None else f"0x{word.hex()}"


def _on_chain(history: History) -> dict[str, Any]:
    """The fields of a certificate that anyone can read off the chain."""
    job = history.job
    results = (post.words[0] for post in history.posts.values() if post.phase >= Phase.SOLVE)
    return {
        "version": job.version,
        "chain_id": job.chain_id,
        "contract": job.contract,
        "job": job.number,
        "created_in": history.origin,
        "status": history.phase.title,
        "members": {job.title(seat): job.members[seat] for seat in job.seats},
        "terms": job.stated_terms,
        "result_hash": _hex(next(results, None)),
    }


def _share(history: History, audit: Audit, seat: int) -> Share:
    job, party = history.job, audit.parties[seat] if audit.parties else None
    address = job.members[seat]
    tally = next((one for one in audit.tallies if one.address == address), LookupCounts(address))
    return Share(
        name=job.title(seat),
        address=address,
        share=round(party.share, 2) + 0.0 if party and party.share else 0.0,
        model_digest=_hex(history.model_digest(seat)),
        share_error=party.share_error if party else None,
        coverage=party.coverage if party else None,
        listed=tally.listed,
        allowance=tally.allowance,
        found=tally.found,
    )


def certify(auditor: LocalAccount, history: History, audit: Audit) -> Certificate:
    unsigned = Certificate(
        verdict="pass" if audit.ok else "fail",
        parties=[_share(history, audit, seat) for seat in history.job.data_parties],
        has_shares=any(party.share is not None for party in audit.parties or ()),
        initiator_ids=audit.initiator_ids,
        rows=audit.rows,
        asks=audit.asks,
        stopped_by=audit.stopped_by,
        checks=audit.checks,
        not_verified=audit.not_verified,
        salt=secrets.token_hex(),
        **_on_chain(history),
    )
    return replace(unsigned, signature=signatures.sign(auditor, unsigned.digest))


def signature_problems(certificate: Certificate, auditors: Collection[str] = ()) -> list[str]:
    """If any `auditors` are named, it must be signed by one of them."""
    signer = certificate.signer
    if signer is None or signer != certificate.members.get("auditor"):
        return ["It was changed, or its signature is not that of the auditor that it names."]
    if auditors and signer not in auditors:
        return [f"It is signed by {signer}, whom you did not name as `auditor`."]
    return []


def chain_problems(certificate: Certificate, history: History) -> list[str]:
    job = history.job
    problems = [
        f"Its {name} is not what the chain has."
        for name, value in _on_chain(history).items()
        if getattr(certificate, name) != value
    ]
    parties = [(job.members[seat], _hex(history.model_digest(seat))) for seat in job.data_parties]
    if [(party.address, party.model_digest) for party in certificate.parties] != parties:
        problems.append("Its parties or their model digests are not those on the chain.")
    posted = history.verdict and (history.verdict.word, history.verdict.certificate_hash)
    if posted != (certificate.verdict, certificate.digest):
        problems.append("The chain does not hold its hash and its verdict.")
    return problems
