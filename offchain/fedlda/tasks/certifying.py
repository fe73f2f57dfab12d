"""The auditor's whole job: keep the payloads, audit at the end, and post its verdict."""

from pathlib import Path

from fedlda.agents.auditor import observe
from fedlda.agents.workplace import Workplace
from fedlda.audit.certificate import CERTIFICATE, Certificate, certify
from fedlda.errors import InputError, JobFailed, ServiceError, Unexpected
from fedlda.files import read_json, write_json
from fedlda.jobs.history import History
from fedlda.tasks.auditing import audit_job


def audit_to_verdict(workplace: Workplace, history: History, out: Path) -> Certificate:
    try:
        observe(workplace, history, out)
    except Unexpected:
        _give_verdict(workplace, history.job.number, out)
        raise
    except JobFailed:
        pass  # a job that failed is audited too
    return _give_verdict(workplace, history.job.number, out)


def _give_verdict(workplace: Workplace, number: int, out: Path) -> Certificate:
    account, ledger, path = workplace.account, workplace.ledger, out / CERTIFICATE
    history = ledger.history(number)
    if not path.exists():
        if history.verdict:
            raise InputError(f"Job {number} has its verdict, but {path} is gone.", "Restore it.")
        audit = audit_job(ledger, number, workplace.store, workplace.executor, out)
        if audit.lacks_payloads:
            raise ServiceError(
                f"{history.describe()} We lack some of its payloads, so we give no verdict yet.",
                "Run this again once their senders' IPFS nodes can be reached.",
            )
        # Written first, so that a hash on the chain always has its certificate.
        write_json(path, certify(account, history, audit))
    certificate = read_json(path, Certificate)
    ledger.attest(account, history.job, certificate.verdict == "pass", certificate.digest)
    return certificate
