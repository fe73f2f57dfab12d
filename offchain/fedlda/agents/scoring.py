"""A data party in a scoring job: a saved model, new rows, and a masked sum for the initiator."""

from collections.abc import Callable
from pathlib import Path

from eth_account.signers.local import LocalAccount

from fedlda.agents import passes
from fedlda.agents.consent import Consent
from fedlda.agents.folder import SUMMARY, open_folder
from fedlda.agents.member import Member
from fedlda.agents.outputs import REPORT, write_rows
from fedlda.agents.party import Party
from fedlda.agents.workplace import Workplace
from fedlda.crypto.keys import commit
from fedlda.encoding.model import Model
from fedlda.errors import Reason, Refusal
from fedlda.files import write_bytes, write_json
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.report import page, scores
from fedlda.report.new_outcomes import new_outcomes
from fedlda.report.summary import ScoringSummary
from fedlda.tables.table import Table
from fedlda.version import FORMAT


def check_model(job: Job, model: Model, on_chain: bytes) -> None:
    """Before joining, so that the job waits while the trouble is mended."""
    terms = job.terms
    if model.salted_digest() != on_chain:
        raise Refusal(
            Reason.MODEL,
            f"The model is not this member's from job {terms.scores}: the chain has another "
            f"digest. It says that it is from job {model.job}, seat {model.seat}.",
            "Pass that job's `out` folder as `model`.",
        )
    if terms.keep_unmatched != model.keep_unmatched:
        raise Refusal(Reason.POLICY, f"Job {job.number} and its model differ in `keep_unmatched`.")


def score(
    workplace: Workplace,
    account: LocalAccount,
    history: History,
    model: Model,
    read: Callable[[], Table],
    consent: Consent,
    out: Path,
) -> ScoringSummary:
    job = history.job
    seat, trained = job.members.index(account.address), job.terms.scores or 0
    check_model(job, model, workplace.ledger.model_digest(trained, account.address))
    with open_folder(out, history, seat) as folder:
        table = read()
        fingerprint = commit("scoring input", table.fingerprint, model.digest).hex()
        party = Party(Member(workplace, account, history, folder, fingerprint), table, consent)
        party.tell(*table.notices)
        projected, outcomes = None, None
        with party.member.taking_part():
            matched = party.match()
            drift = passes.judge_drift(matched.rows, model, consent.accept_drift)
            party.tell(*drift.notices)
            part, alone = matched.rows.project(model)
            if known := model.classifier:
                projected = party.gather(matched, model, part, alone)
                unusual = scores.unusual_column(projected.rows, model)
                party.tell(*scores.unusual_notices(unusual))
                values = scores.predictions(known, projected).hstack([unusual])
                write_rows(out, "reduced", projected.rows, values)
                outcomes, notices = new_outcomes(model, projected)
                party.tell(*notices)
                party.close(model)
            else:
                party.confirm(matched, model, part)
        quality = outcomes.quality() if outcomes else None
        place = job.number, job.contract, trained, model.result_hash
        summary = ScoringSummary(
            FORMAT, len(matched.rows), *place, party.notices, quality, drift.psi
        )
        seen = party.member.history, table.name, model, projected, outcomes
        write_bytes(out / REPORT, page.of_scoring(summary, *seen))
        write_json(out / SUMMARY, summary)
        return summary
