"""What the members of a job agree to."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from numbers import Integral, Real

import msgspec

from fedlda.errors import InputError
from fedlda.limits import MAX_CLASSES, MAX_LABEL_SETS, MAX_LIVE_ASKS, MAX_TIMEOUT
from fedlda.maths.budget import best_guess
from fedlda.maths.lda import Shrinkage
from fedlda.version import FORMAT

DEFAULT_EPSILON = 4.0  # of a job between organisations; up to this, nobody need repeat it
NONCE_BYTES = 16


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
    epsilon: float | None = None  # None in an exact job
    keep_unmatched: bool = False
    holdout: float = 0.0
    timeout: int = 3600
    scores: int | None = None
    asks: int | None = None  # in a live scoring job, the most people that may be asked about
    # Random, so that no two `create` transactions are alike, and each creator finds its own job.
    nonce: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if self.components is not None and self.min_eigenvalue is not None:
            raise InputError("Give `n_components` or `min_eigenvalue`, not both.")
        _require("`n_components`", self.components, 1, MAX_CLASSES - 1, Integral)
        _require("`min_eigenvalue`", self.min_eigenvalue, 0, 1e20)
        _require("`label_sets`", self.label_sets, 2, MAX_LABEL_SETS, Integral)
        _require("`timeout`", self.timeout, 1, MAX_TIMEOUT, Integral)
        _require("`score`", self.scores, 1, 2**63, Integral)
        _require("`asks`", self.asks, 1, MAX_LIVE_ASKS, Integral)
        if self.asks and not self.scores:
            raise InputError("Only a scoring job has `asks`.")
        if self.shrinkage != "auto":
            _require("`shrinkage`", self.shrinkage, 0, 1)
        _require("`epsilon`", self.epsilon, 0.01, 100)
        _require("`holdout`", self.holdout, 0, 0.9)
        if not re.fullmatch(f"([0-9a-f]{{{2 * NONCE_BYTES}}})?", self.nonce):
            raise InputError(f"The terms' nonce must be {NONCE_BYTES} bytes, in hexadecimal.")
        if self.clear_labels and self.epsilon is not None:
            raise InputError("`clear_labels` shows the labels, so it needs `exact`.")
        if self.scores and (self.holdout or not self.joint):
            raise InputError("A scoring job is `joint`, and takes no `holdout`.")

    @property
    def sends_parts(self) -> bool:
        return self.joint or bool(self.holdout)

    @property
    def sends_bands(self) -> bool:
        """Parts travel in bands, each by itself, except in an exact training job."""
        return self.sends_parts and (self.epsilon is not None or bool(self.scores))

    def promise(self) -> str:
        """What a participant can learn of the labels, in one sentence."""
        if self.epsilon is None:
            return (
                "The result is exact: a party that crafts its columns can read chosen people's "
                "labels or a partner's values from it."
            )
        return (
            f"The result is protected at epsilon {self.epsilon:g}: whatever columns the "
            "participants bring, their guess at one person's label, if it was at even odds, is "
            f"right at most {math.ceil(100 * best_guess(self.epsilon))}% of the time."
        )

    def describe(self) -> str:
        if self.scores:
            words = [f"scores new rows with the models of job {self.scores}"]
        else:
            threshold = self.min_eigenvalue and f"eigenvalues above {self.min_eigenvalue:g}"
            words = [
                "exact" if self.epsilon is None else f"protected at epsilon {self.epsilon:g}",
                threshold or f"{self.components or 'all'} components",
                f"{self.label_sets} {'clear' if self.clear_labels else 'padded'} label sets",
                f"shrinkage {'only if singular' if self.shrinkage is None else self.shrinkage}",
            ]
        flags = {
            f"live for up to {self.asks or 0:,} people": self.asks,
            "joint": self.joint,
            "unmatched rows kept": self.keep_unmatched,
            f"{self.holdout * 100:g}% held out": self.holdout,
            "no guards": self.accept_exposure,
            "exact IDs": self.exact_ids,
        }
        words += [word for word, chosen in flags.items() if chosen]
        return ", ".join([*words, f"{self.timeout} s per phase"])


def choose_epsilon(epsilon: float | None, exact: bool, default: float | None) -> float | None:
    if exact and epsilon is not None:
        raise InputError("Give `epsilon` or `exact`, not both.")
    return None if exact else default if epsilon is None else epsilon


def _require(option: str, value: object, low: float, high: float, kind: type = object) -> None:
    if value is None:
        return
    if not (isinstance(value, Real) and isinstance(value, kind) and low <= float(value) <= high):
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{option} must be {noun} from {low} to {high}, not {value!r}.")


# The contract enforces the other two terms.
METHOD = tuple(term.name for term in fields(Terms) if term.name not in ("timeout", "scores"))


def encode_method(terms: Terms) -> bytes:
    method = {name: getattr(terms, name) for name in METHOD}
    # Callers may pass NumPy's numbers.
    return msgspec.json.encode({"version": FORMAT, **method}, enc_hook=lambda value: value.item())


def decode_method(method: bytes) -> dict[str, object]:
    """Empty unless it is a JSON object."""
    try:
        return msgspec.json.decode(method, type=dict[str, object])
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return {}


def decode_terms(
    timeout: int, scores: int, method: bytes, version: int = FORMAT, known: Collection[str] = METHOD
) -> Terms | None:
    """None unless the method is of that version, with `known` terms only, and within the limits."""
    given = decode_method(method)
    if given.pop("version", None) != version or not given.keys() <= set(known):
        return None
    try:
        return msgspec.convert(given | {"timeout": timeout, "scores": scores or None}, Terms)
    except msgspec.ValidationError, InputError:
        return None
