"""A data party's secret lasts only as long as its job. Without it, no key opens a row or an ID."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fedlda.agents.folder import ENDING, SECRET, SUMMARY, erase_secret_in, open_folder
from fedlda.errors import JobFailed, Refusal
from fedlda.files import read_json
from fedlda.jobs.history import History
from fedlda.jobs.phases import Phase
from fedlda.report.scoring_summary import ScoringSummary
from fedlda.report.summary import Summary

if TYPE_CHECKING:
    from fedlda.ledger.ledger import Ledger


@contextmanager
def erasing_secret(ledger: Ledger, history: History, seat: int, out: Path) -> Iterator[None]:
    """Around a data party's agent. After any other error it may still have outputs to write."""
    try:
        yield
    except JobFailed, Refusal:
        erase_if_ended(ledger.history(history.job.number), seat, out)
        raise
    erase_if_ended(ledger.history(history.job.number), seat, out)


def erase_if_ended(history: History, seat: int, out: Path) -> None:
    if not history.running and (out / SECRET).exists():
        erase_secret_in(out, history, seat)


def recall(history: History, seat: int, out: Path) -> Summary | ScoringSummary | None:
    """How the job ended, if nothing is left to do. That takes neither the input nor a payload."""
    failed = history.phase is Phase.FAILED and (out / SECRET).exists()
    if not (failed or (out / ENDING).exists()):
        return None
    with open_folder(out, history, seat) as folder:
        folder.erase_secret()
        ending = folder.ending()
    assert ending
    if ending.status != Phase.DONE.title:
        raise JobFailed(ending.said)
    if Phase.SOLVE in history.job.turns:
        return read_json(out / SUMMARY, Summary)
    return read_json(out / SUMMARY, ScoringSummary)
