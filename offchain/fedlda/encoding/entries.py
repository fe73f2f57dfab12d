"""What a participant says of one person in a scoring job: its bands, and two reasons.

An entry is a row of bytes: a band for each component, then the number of the reason that pushed
the person furthest up `ld1`, and of the one that pushed furthest down. Reasons count from 1.
"""

from collections.abc import Sequence

import numpy as np

from fedlda.encoding import products
from fedlda.encoding.bands import Bands, Steps
from fedlda.encoding.columns import Column
from fedlda.encoding.encoder import Encoder
from fedlda.encoding.model import Model
from fedlda.encoding.reasons import NEGLIGIBLE, Reasons
from fedlda.errors import InputError
from fedlda.limits import MAX_REASON_NAME, MAX_REASONS
from fedlda.maths.arrays import Codes, Floats, Indices
from fedlda.maths.cells import chunks

REASON_BYTES = 2
UP, DOWN = -2, -1  # places in an entry

type Groups = tuple[tuple[str, tuple[str, ...]], ...]  # each reason's name and columns


def check_groups(groups: Groups) -> None:
    names = [name for name, _ in groups]
    if len(names) > MAX_REASONS or len(set(names)) < len(names):
        raise InputError(
            f"A participant offers at most {MAX_REASONS} reasons, each with its own name."
        )
    for name, columns in groups:
        if not (
            name.strip()
            and name.isprintable()
            and len(name) <= MAX_REASON_NAME
            and all(columns or [""])
        ):
            raise InputError(
                f"The reason {name[:24]!r} needs a name of 1 to {MAX_REASON_NAME} characters, and "
                "at least one column."
            )


class Entries:
    """Makes them from a participant's cells."""

    def __init__(
        self, columns: Sequence[Column], model: Model, bands: Bands, groups: Groups
    ) -> None:
        self._maps = [(Encoder(columns, model.features), model.weights)]
        self._held, self._bands = model.presence_part(held=True), bands
        self._reasons = Reasons(columns, model.features, 1)
        members = [[name in its for _, its in groups] for name in self._reasons.names]
        self._members = np.array(members, float).reshape(len(members), len(groups))

    def __call__(self, cells: Floats, rows: Indices) -> Codes:
        part = products.project(self._maps, cells, rows) + self._held
        entries = np.zeros((len(rows), part.shape[1] + REASON_BYTES), np.uint8)
        entries[:, :UP] = self._bands.cut(part).view(np.uint8)
        for chunk, few_rows in chunks(rows) if self._members.size and part.size else ():
            along_ld1 = np.eye(1, part.shape[1])
            pushes = self._reasons.pushes(cells[few_rows], along_ld1) @ self._members
            for place, moves in ((UP, pushes), (DOWN, -pushes)):
                entries[chunk, place] = (moves.argmax(axis=1) + 1) * (
                    moves.max(axis=1) > NEGLIGIBLE
                )
        return entries


def steps_in(entries: Codes) -> Steps:
    return entries[:, :UP].view(np.int8)
