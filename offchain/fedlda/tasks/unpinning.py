"""Letting go of an ended job's payloads, and of the secret that opens them."""

from pathlib import Path

from fedlda.agents.erasure import erase_if_ended
from fedlda.agents.folder import seat_in
from fedlda.errors import InputError
from fedlda.jobs.history import History
from fedlda.store.kubo import KuboStore


def awaits_verdict(history: History) -> bool:
    return history.job.gets_verdict and not history.verdict


def unpin_job(
    history: History, store: KuboStore, force: bool = False, out: Path | None = None
) -> int:
    """Gives how many payloads were pinned on our node. `out` is a member's folder for the job."""
    job = history.job
    if history.running:
        raise InputError(history.describe(), "Its members still need the payloads.")
    if awaits_verdict(history) and not force:
        raise InputError(
            f"The auditor has given no verdict on job {job.number} yet, and needs its payloads.",
            "Wait for the verdict, or pass `force`: an audit then names the sender of any payload "
            "that no node holds.",
        )
    if out:
        erase_if_ended(history, seat_in(out, history), out)
    return store.unpin_job(history)
