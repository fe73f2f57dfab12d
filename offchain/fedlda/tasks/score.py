"""The initiator's whole side of a scoring job: check, create or find the job, and play."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from eth_account.signers.local import LocalAccount

from fedlda.agents import passes, scoring
from fedlda.agents.consent import Consent
from fedlda.agents.erasure import erasing_secret, recall
from fedlda.agents.folder import ENDING, MODEL, SECRET, Owner
from fedlda.agents.workplace import Workplace
from fedlda.compute.executor import Executor
from fedlda.crypto.keys import commit
from fedlda.encoding.model import Model
from fedlda.errors import InputError, JobFailed, counted
from fedlda.files import read_json, write_json
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR, Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger.accounts import parse_address
from fedlda.ledger.ledger import Ledger
from fedlda.report.summary import ScoringSummary
from fedlda.tables.options import Options
from fedlda.tables.rows import Rows
from fedlda.tables.sources import Source
from fedlda.tables.table import Table, read_table
from fedlda.tasks.creation import scoring_terms
from fedlda.tasks.formats import read_model
from fedlda.tasks.services import Services
from fedlda.version import FOLDER_VERSION

DEFAULT_TIMEOUT = 600  # standing partners answer at once, so a missing one should show soon
_REQUEST = "request.json"
# Named as a scratch file, which a member's folder tolerates and then clears when it draws a secret.
_PENDING = ".request.part"


class _Request(msgspec.Struct, frozen=True):
    version: int
    input: str  # a digest of the table and the model
    time: int  # of a block from before the job was created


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

    @property
    def digest(self) -> str:
        return commit("scoring request", self.table.fingerprint, self.model.digest).hex()


def read_applicants(
    folder: Path, source: Source, options: Options, accept_drift: bool, executor: Executor
) -> Applicants:
    if not (folder / MODEL).exists():
        raise InputError(
            f"{folder} has no {MODEL}.",
            "Name the `out` folder of the initiator's training job. For the folder of a run, use "
            "`fedlda transform`.",
        )
    model = read_model(folder / MODEL)
    if not model.steps:
        raise InputError(f"The model in {folder} is of format {model.version}.", "Train again.")
    if model.seat != INITIATOR:
        raise InputError(f"{folder} holds a participant's model; only the initiator can score.")
    options = replace(options, exact_ids=model.exact_ids).for_model(model)
    table = read_table(source, options, executor)
    passes.judge_drift(Rows.all_of(table), model, accept_drift)
    return Applicants(model, table, accept_drift)


def on_contract_of(model: Model, services: Services) -> Services:
    if services.contract and parse_address(services.contract) != model.contract:
        raise InputError(
            f"The model was trained on contract {model.contract}, and can score only there.",
            "Check `contract`, or leave it out.",
        )
    return replace(services, contract=model.contract)


def score(
    workplace: Workplace,
    account: LocalAccount,
    applicants: Applicants,
    choices: Choices,
    out: Path,
    on_job: Callable[[Job], None] = lambda _: None,
) -> ScoringSummary:
    """Run again with the same `out`, it resumes the same job."""
    ledger, model, table = workplace.ledger, applicants.model, applicants.table
    history = _resumed(ledger, applicants, out) or _begun(ledger, account, applicants, choices, out)
    job = history.job
    on_job(job)
    workplace.observer.notice(f"Job {job.number} of contract {job.contract}.")
    try:
        if isinstance(ended := recall(history, INITIATOR, out), ScoringSummary):
            return ended
        consent = Consent(joint=True, accept_drift=applicants.accept_drift)
        with erasing_secret(ledger, history, INITIATOR, out):
            done = scoring.score(workplace, account, history, model, lambda: table, consent, out)
            # The secret holds the input's digest only until it is erased.
            write_json(out / _REQUEST, _Request(FOLDER_VERSION, applicants.digest, history.now))
        return done
    except JobFailed as failure:
        hint = f"{failure.hint} To try again in a new job, name a new `out`."
        raise JobFailed(failure.message, hint.strip()) from None


def describe_unscored(summary: ScoringSummary, table: Table) -> str | None:
    if not (unscored := int(table.usable.sum()) - summary.rows):
        return None
    return f"No score for {counted(unscored, 'row')} that not every partner holds."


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
        kept = (out / _REQUEST).exists() and read_json(out / _REQUEST, _Request)
        if not kept or kept.input != applicants.digest:
            raise another
    return history


def _begun(
    ledger: Ledger, account: LocalAccount, applicants: Applicants, choices: Choices, out: Path
) -> History:
    trained = _trained(ledger, account, applicants.model)
    job, asked = trained.job, Terms(joint=True, scores=trained.job.number, timeout=choices.timeout)
    participants = [job.members[seat] for seat in job.participants]
    checkers, terms = choices.checkers(job), scoring_terms(job, asked)
    if out.exists() and not _is_unused(out):
        raise InputError(f"{out} already holds other files.", "Name a new or empty `out`.")
    if (out / _PENDING).exists():  # we were stopped while we created a job, and it may exist
        members = account.address, *participants, *filter(None, checkers)
        since = read_json(out / _PENDING, _Request).time
        if found := _unjoined(ledger, members, terms, since):
            return found
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / _PENDING, _Request(FOLDER_VERSION, applicants.digest, trained.now))
    return ledger.history(ledger.create(account, participants, *checkers, terms))


def _is_unused(out: Path) -> bool:
    return out.is_dir() and all(p.name == ".lock" or p.match(".*.part") for p in out.iterdir())


def _trained(ledger: Ledger, account: LocalAccount, model: Model) -> History:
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


def _unjoined(ledger: Ledger, members: tuple[str, ...], terms: Terms, since: int) -> History | None:
    for number in reversed(ledger.jobs_of(members[INITIATOR])):
        history = ledger.history(number)
        job = history.job
        if history.deadlines[Phase.JOIN] - job.terms.timeout < since:
            break
        waits_for_us = history.running and (Phase.JOIN, INITIATOR) not in history.posts
        if waits_for_us and (job.members, job.terms) == (members, terms):
            return history
    return None
