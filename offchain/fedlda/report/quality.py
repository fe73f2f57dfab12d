"""How good the joint model is beside the initiator's own, in figures and in words."""

import msgspec

from fedlda.maths.validation import Gain

TRAINING, HELD_OUT, LABELLED = "training rows", "held-out rows", "labelled rows"
SEEN = "rows that include training rows"
_NAMES = {"auc": "AUC", "ks": "KS", "accuracy": "accuracy"}


class Quality(msgspec.Struct, frozen=True, omit_defaults=True):
    measured_on: str
    rows: int
    pooled: dict[str, float]
    alone: dict[str, float]  # LDA on the initiator's own columns
    gain: Gain | None = None  # in AUC, or past two classes in accuracy; never on training rows

    @property
    def figures(self) -> list[tuple[str, float, float]]:
        return [(_NAMES[key], value, self.alone[key]) for key, value in self.pooled.items()]

    @property
    def gain_in(self) -> str:
        return _NAMES[self._gain_key]

    @property
    def _gain_key(self) -> str:
        return "auc" if "auc" in self.pooled else "accuracy"

    def verdict(self) -> str | None:
        """The gain and its interval, in a sentence."""
        if not (gain := self.gain):
            return None
        key, change = self._gain_key, gain.describe()
        figures = f"from {self.alone[key]:.3f} to {self.pooled[key]:.3f}"
        where = f"On {self.rows:,} {self.measured_on}"
        if gain.low > 0:
            return f"{where}, the partners raise {_NAMES[key]} {figures}: a gain of {change}."
        if gain.high < 0:
            return f"{where}, the joint model is worse: {_NAMES[key]} falls {figures}, by {change}."
        return f"{where}, no gain is shown: {_NAMES[key]} goes {figures}, a change of {change}."

    def describe(self) -> str:
        pairs = ", ".join(f"{name} {a:.4f} against {b:.4f}" for name, a, b in self.figures)
        return (
            f"On {self.rows:,} {self.measured_on}, against the initiator's columns alone: {pairs}."
        )
