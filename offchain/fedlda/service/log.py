"""One line for each event. None holds a row or a secret."""

import logging
import traceback
from pathlib import Path

from fedlda.errors import FedldaError
from fedlda.service.config import as_keys

LOGGER = logging.getLogger("fedlda.service")


def log(text: str) -> None:
    LOGGER.info("%s", " ".join(as_keys(text).split()))


def cause_of(error: BaseException) -> str:
    """The text of an unexpected error could hold anything, so only its place is told."""
    if isinstance(error, FedldaError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})." if error.filename else f"{error.strerror}."
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__} at {places}."
