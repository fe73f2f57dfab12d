"""One line for each event. None holds a row or a secret."""

import logging

from fedlda.errors import FedldaError, place_of
from fedlda.service.config import as_keys

LOGGER = logging.getLogger("fedlda.service")


def log(text: str) -> None:
    LOGGER.info("%s", " ".join(as_keys(text).split()))


def cause_of(error: BaseException) -> str:
    if isinstance(error, FedldaError):
        return error.message
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})." if error.filename else f"{error.strerror}."
    return f"{place_of(error)}."
