"""Linear discriminant analysis across organisations, without pooling their rows."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fedlda.errors import FedldaError, InputError, JobFailed, ServiceError

if TYPE_CHECKING:
    from fedlda.api import Fitted, load, run, transform
    from fedlda.estimator import FederatedLDA as FederatedLDA
    from fedlda.scorer import score

__all__ = [
    "FedldaError",
    "Fitted",
    "InputError",
    "JobFailed",
    "ServiceError",
    "load",
    "run",
    "score",
    "transform",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that `fedlda --help` stays quick."""
    if name == "FederatedLDA":  # not in `__all__`, since it needs scikit-learn
        return import_module("fedlda.estimator").FederatedLDA
    if name not in __all__:
        raise AttributeError(f"module 'fedlda' has no attribute {name!r}")
    return getattr(import_module("fedlda.scorer" if name == "score" else "fedlda.api"), name)
