"""Creating a job between organisations."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fedlda.errors import InputError, counted
from fedlda.jobs.history import History
from fedlda.jobs.job import Job
from fedlda.jobs.phases import Phase
from fedlda.jobs.terms import Terms
from fedlda.ledger.ledger import Ledger
from fedlda.maths import budget


def scoring_terms(trained: Job, asked: Terms) -> Terms:
    """A scoring job matches its rows as the training job did."""
    if asked.keep_unmatched and not trained.terms.keep_unmatched:
        raise InputError(f"Job {trained.number} was trained without `keep_unmatched`.")
    exact_ids = asked.exact_ids or trained.terms.exact_ids
    return replace(asked, exact_ids=exact_ids, keep_unmatched=trained.terms.keep_unmatched)


def describe_spending(
    ledger: Ledger, initiator: str, participants: Sequence[str], terms: Terms
) -> str:
    """What this job and the initiator's earlier ones with any of these participants add up to."""

    def counts(history: History) -> bool:
        job = history.job
        shared = any(job.members[seat] in participants for seat in job.participants)
        # A job that failed in Solve counts too: the coordinator may have released its result.
        return shared and (history.running or Phase.SOLVE in history.deadlines)

    histories = map(ledger.history, ledger.training_jobs_of(initiator))
    earlier = [history.job.terms.epsilon for history in histories if counts(history)]
    if not earlier:
        return "This is your first training job with these participants on this contract."
    said = f"With {counted(len(earlier), 'earlier job')} that had any of these participants,"
    if None in (epsilons := [*earlier, terms.epsilon]):
        return f"{said} nothing is promised of people who are in all of them, since one is exact."
    total = budget.combined(filter(None, epsilons))
    spent, guessed = math.ceil(100 * total) / 100, math.ceil(100 * budget.best_guess(total))
    return (
        f"{said} this adds up to epsilon {spent:g} for people who are in all of them: a guess at "
        f"even odds is right at most {guessed}% of the time."
    )
