"""Each own column's signed effect, laid out for a report."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fedlda.encoding.effects import Effect, effects
from fedlda.encoding.model import Model
from fedlda.maths.arrays import Floats
from fedlda.report import charts
from fedlda.report.performance import event_of

WIDTH, HEIGHT = 300, 96
LEFT, RIGHT, TOP, BOTTOM = 46, 294, 8, 72
MOST_COLUMNS = 100  # of one party, along one direction
_MOST_LEVELS = 8
_MOST_COMPONENTS = 2


@dataclass(frozen=True)
class Curve:
    path: str
    zero: float  # the height of no push
    ends: tuple[str, str]  # the first knot and the last
    pushes: tuple[float, float]  # at the bottom and the top


@dataclass(frozen=True)
class Drawn:
    column: str
    size: float
    curve: Curve | None
    bars: list[tuple[str, float]]
    hidden: int  # categories that are not among the bars


@dataclass(frozen=True)
class Panel:
    """The effects along one direction."""

    toward: str | None  # of two classes, the one that a positive push makes likelier
    component: int
    centroids: list[tuple[str, float]]  # where the classes lie along a component, if that is known
    parties: dict[str, list[Drawn]]
    longest: float  # bar


def panels(models: Mapping[str, Model]) -> list[Panel]:
    """Only the initiator's model, which comes first, says what a direction means."""
    first = next(iter(models.values()))
    known, found = first.classifier, []
    event = event_of(known) if known else None
    for component, direction in enumerate(np.eye(first.components)[:_MOST_COMPONENTS]):
        toward, places = None, []
        if known and event is not None:
            toward, slopes = known.classes[event], known.slopes
            along = slopes[event] - slopes[1 - event]
        else:
            along = direction
            if known:
                places = list(zip(known.classes, known.centroids @ direction, strict=True))
        parties = {name: _drawn(model, along) for name, model in models.items()}
        pushes = [abs(push) for own in parties.values() for it in own for _, push in it.bars]
        places.sort(key=lambda place: place[1])
        found.append(Panel(toward, component + 1, places, parties, max(pushes, default=0) or 1))
    return found


def _drawn(model: Model, along: Floats) -> list[Drawn]:
    drawn = list(map(_of_effect, effects(model.features, along)))
    if model.presence:
        held, lacked = (float(model.presence_part(it) @ along) for it in (True, False))
        bars = [("known", held), ("unknown", lacked)]
        drawn.append(Drawn("(known to this party)", abs(held * lacked) ** 0.5, None, bars, 0))
    return sorted(drawn, key=lambda it: -it.size)


def _of_effect(effect: Effect) -> Drawn:
    levels = sorted(effect.levels, key=lambda level: -abs(level[1]))[:_MOST_LEVELS]
    bars = [(name.removeprefix(f"{effect.column} = "), push) for name, push in levels]
    bars.sort(key=lambda bar: -bar[1])
    if effect.slope is not None:
        bars.insert(
            0, ("one deviation " + ("later" if effect.kind == "date" else "more"), effect.slope)
        )
    curve = _curve(effect) if effect.points else None
    return Drawn(effect.column, effect.size, curve, bars, len(effect.levels) - len(levels))


def _curve(effect: Effect) -> Curve:
    knots, pushes = np.array(effect.points).T
    y = charts.Axis(min(pushes.min(), -0.1), max(pushes.max(), 0.1), BOTTOM, TOP)
    across = charts.Axis(knots[0], knots[-1], LEFT, RIGHT)(knots)
    first, last = (_spelled(knot, effect) for knot in knots[[0, -1]])
    zero = float(y(np.zeros(1))[0])
    return Curve(charts.line(across, y(pushes)), zero, (first, last), (y.low, y.high))


def _spelled(knot: float, effect: Effect) -> str:
    if effect.kind == "date":
        return str(np.datetime64(int(np.floor(knot)), "D"))
    return f"{knot:,.0f}" if 1e3 <= abs(knot) < 1e12 else f"{knot:.3g}"
