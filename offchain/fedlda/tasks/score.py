"""The initiator's whole side of a scoring job: check, create or find the job, and play."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from eth_account.signers.local import LocalAccount

from fedlda.agents import passes, scoring
from fedlda.agents.erasure import erasing_secret, recall
from fedlda.agents.folder import ENDING, MODEL, REQUEST, SECRET, Owner, is_unused
from fedlda.agents.unexpected import ending_if_unexpected
from fedlda.agents.workplace import Workplace
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import commit
from fedlda.encoding.drift import Drift
from fedlda.encoding.model import Model
from fedlda.errors import InputError, JobFailed, counted
from fedlda.files import read_json, write_json
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.jobs.terms import NONCE_BYTES, Terms
from fedlda.ledger.accounts import parse_address
from fedlda.ledger.ledger import Ledger
from fedlda.report.scorecard import reason_count
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows
from fedlda.tables.sources import Source
from fedlda.tables.table import Table, read_table
from fedlda.tasks.creation import scoring_terms
from fedlda.tasks.formats import read_scoring_model
from fedlda.tasks.services import Services
from fedlda.version import FOLDER_VERSION

DEFAULT_TIMEOUT = 600  # standing partners answer at once, so a missing one should show soon


class _Request(msgspec.Struct, frozen=True):
    version: int
    input: str  # a digest of the table and the model
    time: int  # of a block from before the job was created
    nonce: str = ""  # in the job's terms


@dataclass(frozen=True)
class Choices:
    """The coordinator and the auditor are those of the trained job, unless they are named."""

    coordinator: str | None = None
    auditor: str | None = None
    no_auditor: bool = False
    timeout: int = DEFAULT_TIMEOUT

    def checkers(self, trained: Job) -> tuple[str, str | None]:
        if self.auditor and self.no_auditor:
            raise InputError("Give `auditor` or `no_auditor`, not both.")
        coordinator = self.coordinator or trained.members[trained.coordinator]
        auditor = self.auditor or next((trained.members[s] for s in trained.auditors), None)
        if self.no_auditor or not auditor:
            return parse_address(coordinator), None
        return parse_address(coordinator), parse_address(auditor)


@dataclass(frozen=True, repr=False)
class Applicants:
    """The initiator's new rows, checked against its model."""

    model: Model
    table: Table
    accept_drift: bool
    reasons: int
    drift: Drift

    @property
    def digest(self) -> str:
        asked = [self.reasons] if self.reasons else []
        return commit("scoring request", self.table.fingerprint, self.model.digest, *asked).hex()


def read_own_model(folder: Path) -> Model:
    if not (folder / MODEL).exists():
        raise InputError(
            f"{folder} has no {MODEL}.",
            "Name the `out` folder of the initiator's training job. For the folder of a run, use "
            "`fedlda transform`.",
        )
    model, _ = read_scoring_model(folder / MODEL)
    if model.seat != INITIATOR:
        raise InputError(f"{folder} holds a participant's model; only the initiator can score.")
    return model


def read_applicants(
    folder: Path,
    source: Source,
    options: Options,
    executor: Executor,
    accept_drift: bool,
    reasons: int | None,
) -> Applicants:
    model, count = read_own_model(folder), reason_count(reasons)
    options = replace(options, exact_ids=model.exact_ids).for_model(model)
    table = read_table(source, options, executor)
    scoring.check_fields(table, model, count)
    drift = passes.judge_drift(Rows.all_of(table), model, accept_drift)
    return Applicants(model, table, accept_drift, count, drift)


def on_contract_of(model: Model, services: Services) -> Services:
    if services.contract and parse_address(services.contract) != model.contract:
        raise InputError(
            f"The model was trained on contract {model.contract}, and can score only there.",
            "Check `contract`, or leave it out.",
        )
    return replace(services, contract=model.contract)


def score_applicants(
    workplace: Workplace,
    applicants: Applicants,
    choices: Choices,
    out: Path,
    on_job: Callable[[Job], None] = lambda _: None,
) -> ScoringSummary:
    """Run again with the same `out`, it resumes the same job."""
    ledger, model, table = workplace.ledger, applicants.model, applicants.table
    history = _resumed(ledger, applicants, out) or _begun(workplace, applicants, choices, out)
    job = history.job
    on_job(job)
    workplace.observer.notice(f"Job {job.number} of contract {job.contract}.")
    try:
        if isinstance(ended := recall(history, INITIATOR, out), ScoringSummary):
            return ended
        with (
            ending_if_unexpected(ledger, workplace.account, job),
            erasing_secret(ledger, history, INITIATOR, out),
        ):
            return scoring.score_batch(
                workplace,
                history,
                model,
                lambda: table,
                out,
                applicants.accept_drift,
                applicants.reasons,
                applicants.drift,
            )
    except JobFailed as failure:
        hint = f"{failure.hint} To try again in a new job, name a new `out`."
        raise JobFailed(failure.message, hint.strip()) from None


def describe_unscored(summary: ScoringSummary, table: Table) -> str | None:
    if not (unscored := int(table.usable.sum()) - summary.rows):
        return None
    return f"No score for {counted(unscored, 'row')} that not every partner holds."


def _request_in(out: Path) -> _Request | None:
    return read_json(out / REQUEST, _Request, FOLDER_VERSION) if (out / REQUEST).exists() else None


def _resumed(ledger: Ledger, applicants: Applicants, out: Path) -> History | None:
    if not (marks := [out / name for name in (ENDING, SECRET) if (out / name).exists()]):
        return None
    owner = read_json(marks[0], Owner)
    another = InputError(
        f"{out} holds job {owner.job}, which is not for these rows and this model.",
        "Name a new `out`.",
    )
    if (owner.chain_id, owner.contract) != (ledger.chain.id, ledger.address):
        raise another
    history = ledger.history(owner.job)
    if history.job.terms.scores != applicants.model.job:
        raise another
    if (out / ENDING).exists() and history.phase is Phase.DONE:
        kept = _request_in(out)  # the secret held the input's digest too, but is erased
        if not kept or kept.input != applicants.digest:
            raise another
    return history


def _begun(workplace: Workplace, applicants: Applicants, choices: Choices, out: Path) -> History:
    account, ledger = workplace.account, workplace.ledger
    trained = trained_job(ledger, account, applicants.model)
    job, asked = trained.job, Terms(joint=True, scores=trained.job.number, timeout=choices.timeout)
    participants = [job.members[seat] for seat in job.participants]
    (coordinator, auditor), terms = choices.checkers(job), scoring_terms(job, asked)
    if out.exists() and not (out.is_dir() and is_unused(out)):
        raise InputError(f"{out} already holds other files.", "Name a new or empty `out`.")
    # We may have been stopped after we created a job.
    earlier = _request_in(out)
    if earlier and (found := created_with(ledger, account.address, earlier.nonce, earlier.time)):
        members = account.address, *participants, coordinator, *filter(None, [auditor])
        same = (found.job.members, found.job.terms) == (members, terms)
        if same and found.running and not found.joined(INITIATOR):
            write_json(out / REQUEST, msgspec.structs.replace(earlier, input=applicants.digest))
            return found
    terms = replace(terms, nonce=secrets.token_hex(NONCE_BYTES))
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / REQUEST, _Request(FOLDER_VERSION, applicants.digest, trained.now, terms.nonce))
    return ledger.history(ledger.create(account, participants, coordinator, auditor, terms))


def trained_job(ledger: Ledger, account: LocalAccount, model: Model) -> History:
    trained = ledger.history(model.job)
    if (initiator := trained.job.members[INITIATOR]) != account.address:
        raise InputError(
            f"Job {model.job} was trained by {initiator}, and only that key can score with it.",
            "Check `key`.",
        )
    if trained.phase is not Phase.DONE:
        raise InputError(trained.describe(), "Only the models of a job that is Done can score.")
    if trained.verdict and not trained.verdict.passed:
        raise InputError(f"Job {model.job} failed its audit, so its models cannot score.")
    if trained.model_digest(INITIATOR) != model.salted_digest():
        raise InputError(f"The model is not the one from job {model.job}: its digest differs.")
    return trained


def created_with(ledger: Ledger, initiator: str, nonce: str, since: int) -> History | None:
    """The job with that nonce, if it was created after the block whose time is `since`."""
    for number in reversed(ledger.jobs_of(initiator)):
        history = ledger.history(number)
        if history.deadlines[Phase.JOIN] - history.job.terms.timeout < since:
            break
        if history.job.terms.nonce == nonce:
            return history
    return None
