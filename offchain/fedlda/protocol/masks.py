"""Phase Masks: pair secrets and row-mask seeds, and the commitments to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from fedlda.crypto.keys import KEY_BYTES, commit, derive, expand, expand_side_by_side
from fedlda.crypto.sealing import agree
from fedlda.errors import MemberFault, Reason
from fedlda.jobs.identity import Identity
from fedlda.jobs.job import Job
from fedlda.maths.arrays import Ring
from fedlda.wire.sections import Draft


@dataclass(frozen=True)
class Masks:
    """What a data party shares with the others, and the coordinator must never learn."""

    tag_key: bytes = field(repr=False)
    seeds: Sequence[bytes] = field(repr=False)  # each data party's; bound to the job
    pair_secrets: Mapping[int, bytes] = field(repr=False)

    @cached_property
    def _row_keys(self) -> list[bytes]:
        return [derive(seed, "row mask") for seed in self.seeds]

    def row_masks(self, widths: Sequence[int], rows: int, block: int) -> Ring:
        """One row block of every party's R_e, side by side."""
        return expand_side_by_side(self._row_keys, widths, rows, block)

    def blind(self, seat: int, peer: int, purpose: str, shape: tuple[int, ...]) -> Ring:
        """Z for one of a pair, and -Z for the other."""
        blind = expand(derive(self.pair_secrets[peer], "blind", purpose), shape)
        return blind if seat < peer else -blind


def pair_secrets(me: Identity, keys: Sequence[bytes]) -> dict[int, bytes]:
    return {
        peer: derive(agree(me.private_key, keys[peer]), "pair", me.job.id, *sorted((me.seat, peer)))
        for peer in me.job.data_parties
        if peer != me.seat
    }


def commit_masks(me: Identity, pairs: Mapping[int, bytes]) -> Draft:
    seed = me.key("mask seed")
    secrets = {me.seat: seed, **pairs}
    words = tuple(_commitment(me.job, me.seat, peer, secrets[peer]) for peer in me.job.data_parties)
    return Draft({"seed": seed}, words)


def check_masks(
    me: Identity,
    pairs: Mapping[int, bytes],
    seeds: Sequence[bytes],
    commitments: Sequence[Sequence[bytes]],
) -> Masks:
    job = me.job
    for peer, secret in pairs.items():
        if commitments[peer][me.seat] != _commitment(job, peer, me.seat, secret):
            raise MemberFault((peer,), Reason.PAIR_COMMITMENT)
        opened = _commitment(job, peer, peer, seeds[peer])
        if len(seeds[peer]) != KEY_BYTES or commitments[peer][peer] != opened:
            raise MemberFault((peer,), Reason.SEED_COMMITMENT)
    bound = [derive(seed, "masks", job.id, seat) for seat, seed in enumerate(seeds)]
    return Masks(derive(b"".join(seeds), "tags", job.id), bound, pairs)


def _commitment(job: Job, sender: int, peer: int, secret: bytes) -> bytes:
    return commit("seed" if sender == peer else "pair", job.id, sender, peer, secret)
