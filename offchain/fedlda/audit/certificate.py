"""The auditor's signed word on an ended job. Checking it takes no payload and no secret."""

from typing import Any, Literal

import msgspec
from eth_account.signers.local import LocalAccount
from msgspec.structs import replace

from fedlda.audit.findings import Audit, Check
from fedlda.crypto.keys import commit_document
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.ledger import signatures
from fedlda.version import FORMAT

CERTIFICATE = "certificate.json"


class Share(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    address: str
    share: float  # a fraction, rounded to a whole percent; 0 where the job gives no shares
    model_digest: str | None


class Certificate(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    version: int
    verdict: Literal["pass", "fail"]
    chain_id: int
    contract: str
    job: int
    created_in: str  # the block's hash
    status: str
    members: dict[str, str]
    terms: dict[str, Any]
    result_hash: str | None
    parties: list[Share]
    has_shares: bool
    checks: list[Check]
    not_verified: list[str]
    signature: str = ""

    @property
    def digest(self) -> bytes:
        """This is signed, and goes on the chain."""
        unsigned = msgspec.json.encode(replace(self, signature=""))
        return commit_document("certificate", msgspec.json.decode(unsigned))

    def describe(self) -> str:
        lines = [
            f"Job {self.job} of contract {self.contract} is {self.status}. Verdict: {self.verdict}."
        ]
        lines += [f"  FAIL  {check.name}: {check.detail}" for check in self.checks if not check.ok]
        if self.has_shares:
            lines.append("Shares: " + ", ".join(f"{p.name} {p.share:.0%}" for p in self.parties))
        return "\n".join(lines)


def _hex(word: bytes | None) -> str | None:
    return None if word is None else f"0x{word.hex()}"


def _on_chain(history: History) -> dict[str, Any]:
    """The fields of a certificate that anyone can read off the chain."""
    job = history.job
    results = (post.words[0] for post in history.posts.values() if post.phase >= Phase.SOLVE)
    return {
        "chain_id": job.chain_id,
        "contract": job.contract,
        "job": job.number,
        "created_in": history.origin,
        "status": history.phase.title,
        "members": {job.title(seat): job.members[seat] for seat in job.seats},
        "terms": job.stated_terms,
        "result_hash": _hex(next(results, None)),
    }


def certify(auditor: LocalAccount, history: History, audit: Audit) -> Certificate:
    job = history.job
    found = [party.share for party in audit.parties or () if party.share is not None]
    shares = [round(share, 2) + 0.0 for share in found] or [0.0] * job.parties
    unsigned = Certificate(
        version=FORMAT,
        verdict="pass" if audit.ok else "fail",
        parties=[
            Share(job.title(seat), job.members[seat], share, _hex(history.model_digest(seat)))
            for seat, share in enumerate(shares)
        ],
        has_shares=bool(found),
        checks=audit.checks,
        not_verified=audit.not_verified,
        **_on_chain(history),
    )
    return replace(unsigned, signature=signatures.sign(auditor, unsigned.digest))


class Verification(msgspec.Struct, frozen=True):
    version: int
    ok: bool  # it is sound, and its verdict is a pass
    verdict: str
    signer: str | None
    checked: Literal["signature", "chain"]
    problems: list[str]

    def describe(self) -> str:
        if self.problems:
            return "\n".join(["The certificate is NOT sound.", *self.problems])
        if self.checked == "chain":
            return f"Signed by the job's auditor, {self.signer}. The chain holds this certificate."
        return (
            f"Signed by {self.signer}. Only the signature was checked: make sure that this address "
            "is your auditor's, or pass `rpc` to check the certificate against the chain."
        )


def verify(certificate: Certificate, history: History | None) -> Verification:
    """With the job's `history`, also against the chain."""
    signer = signatures.signer(certificate.digest, certificate.signature)
    problems = []
    if signer is None or signer != certificate.members.get("auditor"):
        problems.append(
            "It was changed, or its signature is not that of the auditor that it names."
        )
    if history:
        problems += [
            f"Its {name} is not what the chain has."
            for name, value in _on_chain(history).items()
            if getattr(certificate, name) != value
        ]
        digests = [_hex(history.model_digest(seat)) for seat in history.job.data_parties]
        if [party.model_digest for party in certificate.parties] != digests:
            problems.append("Its model digests are not those on the chain.")
        posted = history.verdict and (history.verdict.word, history.verdict.certificate_hash)
        if posted != (certificate.verdict, certificate.digest):
            problems.append("The chain does not hold its hash and its verdict.")
    ok = not problems and certificate.verdict == "pass"
    checked: Literal["signature", "chain"] = "chain" if history else "signature"
    return Verification(FORMAT, ok, certificate.verdict, signer, checked, problems)
