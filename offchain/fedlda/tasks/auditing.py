"""The audit of one job on a chain, live or replayed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fedlda.agents.folder import identity_in
from fedlda.audit import public
from fedlda.audit.findings import Audit, Check, Step, passed
from fedlda.compute.executor import Executor
from fedlda.crypto import cid
from fedlda.errors import InputError
from fedlda.jobs.history import History, when
from fedlda.ledger.ledger import Ledger
from fedlda.report.summary import parties_of
from fedlda.store.blocks import BlockStore
from fedlda.tasks.formats import format_of
from fedlda.version import FORMAT


def audit_job(
    ledger: Ledger,
    number: int,
    store: BlockStore,
    executor: Executor,
    auditor: Path | None,
    names: Mapping[int, str] | None = None,
) -> Audit:
    if not ledger.is_genuine():
        cause = f"{ledger.address} does not hold the fedlda contract, so its records prove nothing."
        return Audit(FORMAT, False, [Check("contract code", False, cause)], number)
    history = ledger.history(number)
    job = history.job
    replay = None
    if auditor:
        me = identity_in(auditor, history)
        if me.seat not in job.checkers:
            raise InputError(
                f"{auditor} is the folder of the {job.role(me.seat)}, not the auditor."
            )
        replaying = format_of(job.version).replay(job)
        replay = replaying(replaying.reader(store, me, history, public.PATIENCE), executor, auditor)

    blocks, lacks = public.check_blocks(history, store, executor)
    if lacks and history.verdict:
        replay = None  # the payloads are erased, and the certificate stands for them
    checks = [
        passed("contract code", f"{ledger.address} holds the fedlda contract."),
        public.check_phases(history),
        *blocks,
        *(replay.run().checks if replay else ()),
    ]
    result_hash = ledger.result_hash(job.terms.scores or number)
    checks.append(public.check_complaints(history, checks, full=bool(replay)))
    checks.append(public.check_confirmations(history, ledger.phase(number), result_hash))
    checks += public.check_verdict(history)

    parties, eigenvalues, figures = None, None, {}
    if replay and (found := replay.recomputed):
        parties = parties_of(history, found.widths, found.worth, found.coverage, names or {})
        eigenvalues = found.projection.eigenvalues.tolist()
        figures = found.figures(job.terms)
    stoppers: Sequence[int] = [history.complaint.sender] if history.complaint else history.late
    return Audit(
        version=FORMAT,
        ok=all(check.ok for check in checks),
        checks=checks,
        job=number,
        status=history.phase.title,
        scope="full" if replay else "public",
        stopped_by=[job.members[seat] for seat in stoppers],
        parties=parties,
        asks=replay.asks if replay else None,
        tallies=replay.tallies if replay else [],
        initiator_ids=replay.initiator_ids if replay else None,
        rows=replay.rows if replay else None,
        eigenvalues=eigenvalues,
        figures=figures,
        verdict=history.verdict.word if history.verdict else "",
        lacks_payloads=lacks or bool(replay and replay.lacks_payloads),
        timeline=_timeline(history),
        not_verified=[
            *_gaps(history, bool(replay), lacks),
            *(replay.gaps() if parties and replay else ()),
        ],
    )


def _timeline(history: History) -> list[Step]:
    job = history.job
    return [
        Step(
            post.phase.title,
            job.members[post.sender],
            job.title(post.sender),
            when(post.time),
            post.transaction,
            cid.text(post.cid) if post.cid else "",
        )
        for post in history.posts.values()
    ]


def _gaps(history: History, full: bool, lacks: bool) -> list[str]:
    terms = history.job.terms
    gaps = {
        "What the payloads hold, and whether the result is right: that takes `auditor`.": (
            not full and not lacks
        ),
        "What the erased payloads held: the auditor's certificate says what it found in them.": (
            not full and lacks and bool(history.verdict)
        ),
        "That each party's rows, and the initiator's labels, are true.": True,
        "Mask seeds and pair secrets, which only the data parties can check.": True,
        "That participants' class sums come from the rows that they sent: clear labels have no "
        "decoy check.": terms.clear_labels,
        "The participants' parts, which only the initiator can open.": terms.sends_parts,
        "That the coordinator and the auditor collude with no data party.": True,
    }
    return [gap for gap, applies in gaps.items() if applies]
