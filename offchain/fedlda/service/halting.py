"""Failures that trying again cannot mend. The service exits on them, so that somebody notices."""

import errno
import os
from threading import Event

from fedlda.errors import FedldaError, ServiceError
from fedlda.service.book import BrokenBook
from fedlda.service.log import log

_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)]
_NO_ROOM += ["database or disk is full", "disk I/O error", "readonly database"]  # SQLite's words


class Stopping(Event):
    """Set by a signal, or by such a failure."""

    failure: FedldaError | None = None

    def on(self, error: Exception) -> bool:
        """Stop, if the error is such a failure. Says whether we are stopping, for any cause."""
        if not self.is_set() and (failure := _lasting(error)):
            self.failure = failure
            log(f"Stopping. {failure.message}")
            self.set()
        return self.is_set()


def _lasting(error: Exception) -> FedldaError | None:
    if isinstance(error, FedldaError):
        return error if isinstance(error, BrokenBook) else None
    # By its text, because Polars gives a failed write no error number.
    if cause := next((cause for cause in _NO_ROOM if cause in str(error)), None):
        return ServiceError(
            f"We cannot write to our own disk: {cause}.", "Make room, then start the service again."
        )
    return None
