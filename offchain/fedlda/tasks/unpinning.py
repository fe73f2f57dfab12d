"""Letting go of an ended job's payloads."""

from fedlda.errors import InputError
from fedlda.jobs.history import History
from fedlda.store.kubo import KuboStore


def awaits_verdict(history: History) -> bool:
    return history.job.gets_verdict and not history.verdict


def unpin_job(history: History, store: KuboStore, force: bool = False) -> int:
    """Gives how many payloads were pinned on our node."""
    job = history.job
    if history.running:
        raise InputError(history.describe(), "Its members still need the payloads.")
    if awaits_verdict(history) and not force:
        raise InputError(
            f"The auditor has given no verdict on job {job.number} yet, and needs its payloads.",
            "Wait for the verdict, or pass `force`: an audit then names the sender of any payload "
            "that no node holds.",
        )
    return store.unpin_job(history)
