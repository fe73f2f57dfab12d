"""What a job needs of a member's policy. The chain says only that a policy ended it."""

from fedlda.errors import Reason
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR

_BUDGET = (
    "train with fewer `n_components`, or ask it to raise 'components_per_year'. Its own message "
    "says how many would pass."
)


def describe_needs(job: Job, seat: int, reason: Reason) -> str:
    """A sentence in the keys of a service's TOML file; empty if no key is behind this reason."""
    if seat == INITIATOR or not job.readable:
        return ""
    if reason is Reason.QUOTA and seat == job.coordinator:
        return "More people were found than a participant's 'scored_rows_per_day' has left."
    if reason is Reason.QUOTA:
        return f"This job draws on its {', '.join(_quotas(job))}."
    if reason is Reason.GUARD and job.terms.sends_bands and seat in job.participants:
        return f"If that is its budget of components: {_BUDGET}"
    if reason is not Reason.POLICY:
        return ""
    needs = [
        f"'initiators' with {job.members[INITIATOR]}",
        f"'roles' with {job.role(seat)}",
        f"'least_timeout' of at most {job.terms.timeout}",
    ]
    if seat == job.coordinator and job.terms.asks:
        needs.append("'listen'")
    if seat in job.participants:
        needs += [*_trusted(job, seat), *_allowed(job)]
    return f"This job needs of its policy: {'; '.join(needs)}."


def _trusted(job: Job, seat: int) -> list[str]:
    others = [job.members[other] for other in job.participants if other != seat]
    auditor = next((f"with {job.members[auditor]}" for auditor in job.auditors), "empty")
    trust = [f"'trust' with {' and '.join(others)}"] if others else []
    return [f"'coordinators' with {job.members[job.coordinator]}", f"'auditors' {auditor}", *trust]


def _allowed(job: Job) -> list[str]:
    terms, trains = job.terms, not job.terms.scores
    needs = {
        "'exact'": trains and terms.epsilon is None,
        f"'epsilon' of at least {terms.epsilon or 0:g}": trains and terms.epsilon,
        "'joint'": terms.joint,
        f"'holdout' of at least {terms.holdout:g}": terms.holdout,
        "'keep_unmatched'": trains and terms.keep_unmatched,
        "'accept_exposure'": terms.accept_exposure,
        "'most_ids' of at least each other party's number of IDs": trains,
        f"'open_days' of at least {-(-terms.timeout // 86_400)}": not trains,
        "room in 'components_per_year'": terms.sends_parts,
    }
    return [need for need, applies in needs.items() if applies]


def _quotas(job: Job) -> list[str]:
    keys = ["asked_ids_per_day" if job.terms.scores else "training_jobs_per_month"]
    keys += ["scored_rows_per_day", "components_per_year"] if job.terms.sends_parts else []
    return [f"'{key}'" for key in keys]
