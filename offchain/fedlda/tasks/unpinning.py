"""Letting go of an ended job's payloads."""

from fedlda.errors import InputError
from fedlda.jobs.history import History
from fedlda.store.kubo import KuboStore
from fedlda.version import FORMAT


def unpin_job(history: History, store: KuboStore, force: bool = False) -> int:
    """Gives how many payloads were pinned on our node."""
    job = history.job
    if history.running:
        raise InputError(history.describe(), "Its members still need the payloads.")
    if job.auditors and job.version == FORMAT and not history.verdict and not force:
        raise InputError(
            f"The auditor has given no verdict on job {job.number} yet, and needs its payloads.",
            "Wait for the verdict, or pass `force`: an audit then names the sender of any payload "
            "that no node holds.",
        )
    return sum(store.unpin(post.cid) for post in history.posts.values() if post.cid)
