"""What the members of a job agree to."""

from dataclasses import dataclass, fields
from numbers import Integral, Real

import msgspec

from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES, MAX_LABEL_SETS, MAX_TIMEOUT
from fedlda.maths.lda import Shrinkage
from fedlda.version import FORMAT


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


_ON_CHAIN = ("timeout", "scores")  # the contract enforces these; the rest are the method


def encode_method(terms: Terms) -> bytes:
    method = {f.name: getattr(terms, f.name) for f in fields(terms) if f.name not in _ON_CHAIN}
    # Callers may pass NumPy's numbers.
    return msgspec.json.encode({"version": FORMAT, **method}, enc_hook=lambda value: value.item())


def decode_terms(timeout: int, scores: int, method: bytes) -> Terms | None:
    """None unless the method is one that this release knows, and within its limits."""
    try:
        given = msgspec.json.decode(method, type=dict[str, object])
        known = {f.name for f in fields(Terms)} - {*_ON_CHAIN}
        if given.pop("version", None) != FORMAT or not given.keys() <= known:
            return None
        return msgspec.convert(given | {"timeout": timeout, "scores": scores or None}, Terms)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, InputError):
        return None
