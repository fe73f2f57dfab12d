"""The Submit message of format 2, which was a dictionary of matrices, as today's."""

from typing import Any

import numpy as np

from fedlda.crypto.keys import KEY_BYTES
from fedlda.errors import BadPayload, MemberFault, Reason
from fedlda.jobs.phases import CHECK_COLUMNS, INITIATOR, SKETCH_COLUMNS
from fedlda.maths.arrays import Ring
from fedlda.protocol import sums
from fedlda.protocol.labels import Opening
from fedlda.protocol.proofs import PROBES, Claims
from fedlda.protocol.shapes import Shapes
from fedlda.wire import messages


class Sums(messages.Message, frozen=True):
    matrices: dict[str, bytes]
    opening: Opening | None  # the initiator's


def read_sums[Sent: sums.Sums](
    shapes: Shapes, sender: int, kind: type[Sent], data: messages.Data
) -> Sent:
    said, claims = messages.decode(data, Sums), Claims.of(shapes)
    unread, width, wide = dict(said.matrices), shapes.widths[sender], shapes.checked_width
    other_sums = BadPayload(Reason.MALFORMED, "it sent other sums than it owes")

    def take(symbol: str, *shape: int, owed: bool = True) -> Ring:
        if not owed:
            return np.empty(0, np.uint64)
        if symbol not in unread:
            raise other_sums
        return messages.ring(unread.pop(symbol), *shape)

    challenged, sketch = claims.witnessed_by(sender), SKETCH_COLUMNS
    fields: dict[str, Any] = {
        "K": take("K", CHECK_COLUMNS, width),
        "V": {
            peer: take(f"V {peer}", wide(min(sender, peer)), wide(max(sender, peer)))
            for peer in shapes.seats
            if peer != sender
        },
        "B": {
            c.name: take("B", c.folds, width, width) for e, c in claims.own.items() if e == sender
        },
        "M": {
            c.name: take(f"M {c.name}", c.folds, sketch, c.widths[sender])
            for c in claims.owned_by(sender)
        },
        "N": {
            c.name: take(f"N {c.name}", c.folds, sketch, sketch)
            for c in claims
            if c.witness == sender
        },
        "QR": {c.name: take(f"Q'R {c.name}", PROBES, c.probed) for c in challenged},
        "seeds": {c.name: take(f"seed {c.name}", KEY_BYTES // 8).tobytes() for c in challenged},
        "root": take("root", width, width).tobytes(),
    }
    if sender == INITIATOR:
        if not said.opening:
            raise MemberFault((INITIATOR,), Reason.POSITION)
        fields |= {
            "YF": take("Y'F", shapes.classes, width),
            "counts": take("counts", shapes.classes),
            "C": {f: take(f"C {f}", shapes.label_width, wide(f)) for f in shapes.seats[1:]},
            "lift": take("probe blind", PROBES, shapes.classes, owed=bool(claims.labels)),
            "opening": said.opening,
        }
    else:
        fields |= {
            "G": take("G", shapes.label_width, wide(sender)),
            "totals": take("1'L", shapes.label_width, owed=claims.labels in challenged),
        }
    if unread:
        raise other_sums
    return sums.checked(shapes, sender, kind(**fields))
