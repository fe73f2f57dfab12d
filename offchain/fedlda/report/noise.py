"""The one step that would do most against a protected job's noise."""

from collections.abc import Mapping, Sequence

from fedlda.protocol.shapes import Shapes

_ROWS_PER_CLASS = 300
_ROWS_PER_COLUMN = 200
_NARROW = 16  # columns, up to which dropping some would gain little


def best_step(shapes: Shapes, names: Sequence[str], curved: Mapping[int, bool]) -> str:
    """`curved` says, of the parties whose models the reader holds, which have curves.

    The noise grows with the square of a party's width, and falls with the square of a class's rows.
    """
    widths, rows = shapes.widths, shapes.rows
    if sum(width**2 for width in widths) >= 3 * sum(rank**2 for rank in shapes.ranks) > 0:
        seat = max(shapes.seats, key=lambda seat: widths[seat] ** 2 - shapes.ranks[seat] ** 2)
        step = "merge rare categories"
        if curved.get(seat):
            step = "drop `curves`"
        elif seat not in curved:
            step = "drop `curves`" if any(curved.values()) else f"{step} or drop any `curves`"
        grown = f"{names[seat]} has {widths[seat]} columns from {shapes.stated[seat].sources}"
        return f"It would help most to {step}: {grown}."
    if shapes.classes > 2 and rows < _ROWS_PER_CLASS * shapes.classes:
        return f"It would help most to merge classes: {shapes.classes} share {rows:,} rows."
    widest = max(shapes.seats, key=widths.__getitem__)
    if widths[widest] > max(_NARROW, rows / _ROWS_PER_COLUMN):
        brought = f"{names[widest]} brings {widths[widest]} for {rows:,} rows"
        return f"It would help most to leave out columns: {brought}."
    return "It would help most to have more shared rows or, failing that, a larger `epsilon`."
