"""A data party in a scoring job: a saved model, new rows, and a masked sum for the initiator."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from eth_account.signers.local import LocalAccount

from fedlda.agents.exchanges import agree_masks, align, close, confirm, gather_whole
from fedlda.agents.folder import SUMMARY, open_folder
from fedlda.agents.member import Member
from fedlda.agents.outputs import write_rows
from fedlda.agents.workplace import Workplace
from fedlda.crypto.keys import commit
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.files import write_json
from fedlda.jobs.history import History
from fedlda.protocol import guards
from fedlda.report import scores
from fedlda.report.summary import ScoringSummary
from fedlda.tables.table import Table
from fedlda.version import FORMAT


def score(
    workplace: Workplace,
    account: LocalAccount,
    history: History,
    model: Model,
    read: Callable[[], Table],
    out: Path,
) -> ScoringSummary:
    job = history.job
    seat, trained = job.members.index(account.address), job.terms.scores or 0
    result_hash = workplace.ledger.result_hash(trained)
    if (model.result_hash, model.seat) != (f"0x{result_hash.hex()}", seat):
        raise InputError(
            f"The model is not this member's from job {trained}: it carries another result hash "
            f"or seat (job {model.job}, seat {model.seat}).",
            "Pass that job's `out` folder as `model`.",
        )
    with open_folder(out, history, seat) as folder:
        table = read()
        fingerprint = commit("scoring input", table.fingerprint, msgspec.json.encode(model)).hex()
        member = Member(workplace, account, history, folder, fingerprint)
        quality = None
        with member.taking_part():
            guards.check_joint(job.terms, model.ranks, model.components)
            agreed = agree_masks(member)
            rows, matched = align(member, table, agreed)
            for notice in (notices := [*table.notices, matched]):
                workplace.observer.notice(f"{table.name}: {notice}")
            part, alone = rows.project(model)
            if known := model.classifier:
                whole = gather_whole(member, rows, part)
                write_rows(out, "reduced", rows, scores.predictions(known, whole))
                quality = scores.measure(known, rows, whole, alone, "labelled rows")
                close(member, model)
            else:
                confirm(member, agreed, rows, part, model)
        summary = ScoringSummary(
            FORMAT,
            len(rows),
            job.number,
            job.contract,
            trained,
            model.result_hash,
            notices,
            quality,
        )
        write_json(out / SUMMARY, summary)
        return summary
