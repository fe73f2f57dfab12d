"""The geometry of the reports' pictures. The templates draw them."""

from dataclasses import dataclass

import numpy as np

from fedlda.maths.arrays import Codes, Floats, Indices
from fedlda.tables.rows import NO_CLASS

WIDTH, HEIGHT = 560, 360
LEFT, RIGHT, TOP, BOTTOM = 76, 532, 12, 312
_DOTS = 1500
_ROWS = 100_000  # more would not change a picture
_BINS = 40
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#444444"]


@dataclass(frozen=True)
class Chart:
    kind: str  # "scatter", "histogram" or "lines"
    paths: list[str]  # SVG path data, one for each class or line
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    sample: int | None  # how many rows are drawn, if not all


def colour(number: int) -> str:
    return _COLOURS[number] if number < len(_COLOURS) else f"hsl({number * 137.5 % 360} 60% 45%)"


class Axis:
    def __init__(self, low: float, high: float, start: int, end: int) -> None:
        self.low, self.high = (low, high) if high - low > 1e-9 else (low - 1, low + 1)
        self._ends = start, end

    @classmethod
    def around(cls, values: Floats, start: int, end: int) -> Axis:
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


def sample(rows: int, most: int = _ROWS) -> Indices:
    return np.random.default_rng(0).choice(rows, min(rows, most), replace=False)


def line(x: Floats, y: Floats) -> str:
    return "M" + "L".join(f"{a} {b}" for a, b in zip(x, y, strict=True))


def reduced_space(reduced: Floats, labels: Codes) -> Chart | None:
    """The first two components, or the only one. Rows of no class are left out."""
    labelled = np.flatnonzero(labels != NO_CLASS)
    if not (len(labelled) and reduced.size):
        return None
    scatter = reduced.shape[1] > 1
    chosen = labelled[sample(len(labelled), _DOTS if scatter else _ROWS)]
    size = len(chosen) if len(chosen) < len(labelled) else None
    masks = [labels[chosen] == code for code in range(int(labels[chosen].max()) + 1)]
    first = reduced[chosen, 0]
    x = Axis.around(first, LEFT, RIGHT)
    if scatter:
        y = Axis.around(second := reduced[chosen, 1], BOTTOM, TOP)
        dots = [zip(x(first[mask]), y(second[mask]), strict=True) for mask in masks]
        paths = ["".join(f"M{a} {b}h0" for a, b in points) for points in dots]
        return Chart("scatter", paths, x.ticks(), y.ticks(), size)
    return _histogram([first[mask] for mask in masks], x, "g", size)


def spread_of(chances: Floats, sample: int | None) -> Chart:
    """How a batch's probabilities are spread."""
    return _histogram([chances], Axis(0, max(chances.max(), 0.07), LEFT, RIGHT), ".0%", sample)


def _histogram(groups: list[Floats], x: Axis, form: str, sample: int | None) -> Chart:
    edges = np.linspace(x.low, x.high, _BINS + 1)
    shares = [np.histogram(it.clip(x.low, x.high), edges)[0] / max(len(it), 1) for it in groups]
    y = Axis(0, max(1.05 * np.max(shares), 0.07), BOTTOM, TOP)
    steps = [zip(y(heights), x(edges[1:]), strict=True) for heights in shares]
    paths = [f"M{LEFT} {BOTTOM}{''.join(f'V{b}H{a}' for b, a in step)}V{BOTTOM}" for step in steps]
    return Chart("histogram", paths, x.ticks(form), y.ticks(".0%"), sample)


def roc(curves: list[Floats], sample: int | None) -> Chart:
    x, y = Axis(0, 1, LEFT, RIGHT), Axis(0, 1, BOTTOM, TOP)
    paths = [line(x(points[:, 0]), y(points[:, 1])) for points in curves]
    return Chart("lines", paths, x.ticks(".0%"), y.ticks(".0%"), sample)
