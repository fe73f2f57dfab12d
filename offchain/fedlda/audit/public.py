"""The checks that need no key."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from fedlda.audit.findings import Check, failed, passed
from fedlda.compute.executor import Executor
from fedlda.errors import MemberFault, Reason, blaming
from fedlda.jobs.history import History, Post, when
from fedlda.jobs.phases import Phase
from fedlda.store.blocks import BlockStore, Patience, fetch
from fedlda.store.reading import Payload
from fedlda.wire.manifest import BLOCK_BYTES

PATIENCE = Patience(block=10, payload=math.inf)
_AFTER_VERDICT = Patience(block=3, payload=math.inf)
_AT_ONCE = 8
# A full audit reads the very bytes that such a complaint is about.
_DECIDABLE = {
    Reason.GUARD,
    Reason.POSITION,
    Reason.MATCH,
    Reason.CROSS_CHECK,
    Reason.DECOY_CHECK,
    Reason.NOT_SCATTER,
    Reason.OWN_BLOCK,
    Reason.CROSS_BLOCK,
    Reason.LABEL_SETS,
    Reason.RESULT,
}


def check_phases(history: History) -> Check:
    """The contract enforces this. Here the node's account of it is held to the same rules."""
    job, name = history.job, "order and timing"
    for post in history.posts.values():
        earlier = [(p, seat) for p in job.turns if p < post.phase for seat in job.due(p)]
        in_turn = all(
            key in history.posts and history.posts[key].time <= post.time for key in earlier
        )
        in_time = post.time <= history.deadlines.get(post.phase, 0)
        if not (in_turn and in_time and post.sender in job.due(post.phase)):
            return failed(name, job, [post.sender], f"A {post.phase.title} post is out of turn.")
    if history.late and history.stage is Phase.JOIN:
        return failed(name, job, (), history.describe())
    if history.late:
        deadline = f"The deadline of {history.stage.title}, {when(history.deadline)}, was missed."
        return failed(name, job, history.late, deadline)
    return passed(name, f"{len(history.posts)} posts, each by a member that was due, and in time.")


def _verify_block(store: BlockStore, sender: int, name: bytes) -> int:
    with blaming(sender):
        return len(fetch(store, name, BLOCK_BYTES, PATIENCE))


def check_blocks(
    history: History, store: BlockStore, executor: Executor
) -> tuple[list[Check], bool]:
    """Also says whether any payload is gone."""
    # No verdict is given before the auditor has seen them all, so any that is gone was erased.
    certified = bool(history.verdict)
    patience = _AFTER_VERDICT if certified else PATIENCE

    def sizes_of(post: Post) -> list[int] | MemberFault:
        try:
            payload = Payload(store, history.job, post, patience)
            payload.pin()
            names = [name for blocks in payload.blocks.values() for name in blocks]
            work = partial(_verify_block, store, post.sender)
            return list(executor.map(work, names, label="Checking blocks"))
        except MemberFault as fault:
            return fault

    posts = [post for post in history.posts.values() if post.cid]
    with ThreadPoolExecutor(_AT_ONCE) as pool:  # a missing payload shows only by a wait
        found = list(zip(posts, pool.map(sizes_of, posts), strict=True))
    faults = [(post, fault) for post, fault in found if isinstance(fault, MemberFault)]
    gone = sum(fault.reason is Reason.UNAVAILABLE for _, fault in faults)
    checks = [
        failed(
            "blocks",
            history.job,
            fault.accused,
            f"In a {post.phase.title} payload, {fault.message}.",
        )
        for post, fault in faults
        if not (certified and fault.reason is Reason.UNAVAILABLE)
    ]
    sizes = [size for _, each in found if isinstance(each, list) for size in each]
    said = (
        f"{len(sizes):,} blocks of {sum(sizes):,} bytes match their CIDs, and are addressed to the "
        "right members."
    )
    if gone:
        said = f"{gone} of {len(posts)} payloads have been erased since the verdict. {said}"
    return checks or [passed("blocks", said)], bool(gone)


def check_verdict(history: History) -> list[Check]:
    if not (verdict := history.verdict):
        return []
    said = f"{verdict.describe()} Its certificate's hash is 0x{verdict.certificate_hash.hex()}."
    return [Check("verdict", verdict.passed, said)]


def check_complaints(history: History, others: Iterable[Check], full: bool) -> Check:
    """Each of the `others` that names members shows that one of them lied, and no more."""
    job, complaint, name = history.job, history.complaint, "complaints"
    if complaint is None:
        return passed(name, "There are none.")
    said, accused = history.describe(), complaint.accused
    if not accused:
        return failed(name, job, (), said)
    if not all(map(history.joined, accused)):
        return failed(name, job, [complaint.sender], f"{said} It accuses one that never joined.")
    suspects = [{*map(job.members.index, check.accused)} for check in others]
    if borne_out := [seat for group in suspects if group <= {*accused} for seat in group]:
        return failed(name, job, borne_out, f"{said} The evidence bears this out.")
    if either := [seat for group in suspects if group & {*accused} for seat in group]:
        return failed(name, job, either, f"{said} The evidence shows a lie, but not whose.")
    # Another member's fault may have stopped the audit short of what the complaint is about.
    cleared = full and all(group <= {complaint.sender} for group in suspects)
    if cleared and complaint.reason in _DECIDABLE:
        return failed(name, job, [complaint.sender], f"{said} The evidence shows no such fault.")
    if cleared and complaint.reason is Reason.JOINT_SUM:
        accused = tuple(seat for seat in accused if seat != job.coordinator)  # its W is right
    return failed(name, job, [complaint.sender, *accused], f"{said} It is word against word.")


def check_confirmations(history: History, contract_says: Phase, result_hash: bytes) -> Check:
    job, name = history.job, "confirmations"
    if history.phase is not Phase.DONE:
        state = "unfinished" if history.running else history.phase.title
        return failed(name, job, (), f"The job is {state}, so not all have confirmed.")
    posts = [post for post in history.posts.values() if post.phase >= Phase.SOLVE]
    others = [post.sender for post in posts if post.words[0] != result_hash]
    if others or contract_says is not Phase.DONE:
        return failed(name, job, others, "The node's events disagree with the contract's state.")
    return passed(name, f"Every data party confirmed the result 0x{result_hash.hex()}.")
