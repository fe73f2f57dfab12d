"""The geometry of the report's picture. The template draws it."""

from dataclasses import dataclass

import numpy as np

from fedlda.maths.arrays import Codes, Floats

WIDTH, HEIGHT = 560, 360
LEFT, RIGHT, TOP, BOTTOM = 52, 548, 12, 312
SAMPLE = 1500
_BINS = 40
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#444444"]


@dataclass(frozen=True)
class Chart:
    kind: str  # "scatter" or "histogram"
    paths: list[str]  # SVG path data, one for each class
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    shown: int


def colour(number: int) -> str:
    return _COLOURS[number] if number < len(_COLOURS) else f"hsl({number * 137.5 % 360} 60% 45%)"


class _Axis:
    def __init__(self, low: float, high: float, start: int, end: int) -> None:
        self.low, self.high = (low, high) if high - low > 1e-9 else (low - 1, low + 1)
        self._ends = start, end

    @classmethod
    def around(cls, values: Floats, start: int, end: int) -> "_Axis":
        """A few outliers must not squeeze everyone else into a corner."""
        low, high = np.quantile(values, [0.002, 0.998])
        return cls(low - (high - low) / 12, high + (high - low) / 12, start, end)

    def __call__(self, values: Floats) -> Floats:
        return np.interp(values, (self.low, self.high), self._ends).round(1)

    def ticks(self, form: str = "g") -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 7
        power = 10.0 ** np.floor(np.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        values = np.arange(np.ceil(self.low / step), np.floor(self.high / step) + 1) * step + 0.0
        return [(at, f"{v:{form}}") for at, v in zip(self(values), values, strict=True)]


def chart(reduced: Floats, labels: Codes) -> Chart | None:
    if not reduced.size:
        return None
    scatter = reduced.shape[1] > 1
    size = min(len(reduced), SAMPLE if scatter else 100 * SAMPLE)
    chosen = np.random.default_rng(0).choice(len(reduced), size, replace=False)
    masks = [labels[chosen] == code for code in range(int(labels.max()) + 1)]
    first = reduced[chosen, 0]
    x = _Axis.around(first, LEFT, RIGHT)
    if scatter:
        y = _Axis.around(second := reduced[chosen, 1], BOTTOM, TOP)
        dots = [zip(x(first[mask]), y(second[mask]), strict=True) for mask in masks]
        paths = ["".join(f"M{a} {b}h0" for a, b in points) for points in dots]
        return Chart("scatter", paths, x.ticks(), y.ticks(), size)

    edges = np.linspace(x.low, x.high, _BINS + 1)
    inside = first.clip(x.low, x.high)
    shares = [np.histogram(inside[mask], edges)[0] / max(mask.sum(), 1) for mask in masks]
    y = _Axis(0, max(1.05 * np.max(shares), 0.07), BOTTOM, TOP)
    steps = [zip(y(heights), x(edges[1:]), strict=True) for heights in shares]
    paths = [f"M{LEFT} {BOTTOM}{''.join(f'V{b}H{a}' for b, a in step)}V{BOTTOM}" for step in steps]
    return Chart("histogram", paths, x.ticks(), y.ticks(".0%"), size)
