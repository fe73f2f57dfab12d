"""What the members of a job agree to."""

from dataclasses import dataclass
from numbers import Integral, Real

from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES, MAX_LABEL_SETS, MAX_TIMEOUT
from fedlda.maths.lda import Shrinkage


@dataclass(frozen=True)
class Terms:
    components: int | None = None
    min_eigenvalue: float | None = None
    label_sets: int = 3
    clear_labels: bool = False
    shrinkage: Shrinkage = None
    joint: bool = False
    accept_exposure: bool = False
    exact_ids: bool = False
    timeout: int = 3600
    scores: int | None = None

    def __post_init__(self) -> None:
        if self.components is not None and self.min_eigenvalue is not None:
            raise InputError("Give `n_components` or `min_eigenvalue`, not both.")
        _require("`n_components`", self.components, 1, MAX_CLASSES - 1, Integral)
        _require("`min_eigenvalue`", self.min_eigenvalue, 0, 1e20)
        _require("`label_sets`", self.label_sets, 2, MAX_LABEL_SETS, Integral)
        _require("`timeout`", self.timeout, 1, MAX_TIMEOUT, Integral)
        _require("`score`", self.scores, 1, 2**63, Integral)
        if self.shrinkage != "auto":
            _require("`shrinkage`", self.shrinkage, 0, 1)

    def describe(self) -> str:
        if self.scores:
            words = [f"scores new rows with the models of job {self.scores}"]
        else:
            threshold = self.min_eigenvalue and f"eigenvalues above {self.min_eigenvalue:g}"
            words = [
                threshold or f"{self.components or 'all'} components",
                f"{self.label_sets} {'clear' if self.clear_labels else 'padded'} label sets",
                f"shrinkage {'only if singular' if self.shrinkage is None else self.shrinkage}",
            ]
        flags = {
            "joint": self.joint,
            "no guards": self.accept_exposure,
            "exact IDs": self.exact_ids,
        }
        words += [word for word, chosen in flags.items() if chosen]
        return ", ".join([*words, f"{self.timeout} s per phase"])


def _require(option: str, value: object, low: float, high: float, kind: type = object) -> None:
    if value is None:
        return
    if not (isinstance(value, Real) and isinstance(value, kind) and low <= float(value) <= high):
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{option} must be {noun} from {low} to {high}, not {value!r}.")
