"""Refusals: jobs that cannot work, and jobs whose result would expose people.

A guard protects others from a party, so the coordinator and the audit apply it too. Nothing that
depends on a label may refuse a protected job, since the participants would see the refusal.
"""

from collections.abc import Sequence
from math import sqrt

from fedlda.encoding.features import FEW_ROWS
from fedlda.errors import MemberFault, Reason, Refusal, counted
from fedlda.jobs.job import Job
from fedlda.jobs.phases import INITIATOR
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_LABEL_WIDTH, MAX_PARTY_WIDTH, MAX_TOTAL_WIDTH
from fedlda.maths.arrays import Indices
from fedlda.protocol.shapes import Shapes

LEAST_ROWS = 20
_NARROW = "Leave columns out with `drop` or `columns`."
_LIFT = "To go on regardless, every data party must pass `accept_exposure`."
_PROTECT = f"A job with `epsilon` has no such guard. {_LIFT}"
_ID_CAUSES = (
    "Does `id` name the same thing at each party, spelled the same way (prefixes, hashing, the "
    "order of a composite key)? Do the files cover the same people and period?"
)


def _guard_exact(terms: Terms, exposed: object, cause: str, hint: str = _PROTECT) -> None:
    if exposed and terms.epsilon is None and not terms.accept_exposure:
        raise Refusal(Reason.GUARD, cause, hint)


def describe_match(terms: Terms, leads: bool, used: int, own: int) -> str:
    """`used` of a party's `own` rows are in the job."""
    if terms.keep_unmatched:
        whose = "are used, whoever else holds them" if leads else "are the initiator's too"
        said = f"{used:,} of its {own:,} rows {whose}."
    else:
        said = f"{used:,} of its {own:,} rows are held by every party."
    if not leads or 5 * used >= 4 * own:
        return said
    said += " The rest get no result. A model trained with `keep_unmatched` covers them all."
    return f"{said} {_ID_CAUSES}" if own >= LEAST_ROWS and 20 * used < own else said


def check_rows(terms: Terms, shared: int, own: int) -> None:
    """`shared` of a party's `own` rows are trained on."""
    if not shared:
        cause = f"There are no shared rows: 0 of its {own:,} rows are matched."
        raise Refusal(Reason.NO_SHARED_ROWS, cause, _ID_CAUSES)
    if shared < LEAST_ROWS and not terms.accept_exposure:
        cause = (
            f"Only {shared} rows are shared; with fewer than {LEAST_ROWS} the result exposes them."
        )
        raise Refusal(Reason.GUARD, cause, _LIFT)


def check_held_rows(terms: Terms, held_out: int, rows: int) -> None:
    """Initiator: `held_out` of the job's `rows` are kept out of training."""
    if terms.holdout and not held_out:
        raise Refusal(
            Reason.OWN_DATA,
            f"The hold-out has no rows: none of the {rows:,} in the job was held out.",
            "Raise `holdout`. With `holdout_by`, do the partners hold the latest rows?",
        )


def check_holdout(most: float, held_out: int, rows: int) -> None:
    """Participant: beyond its own limit, a hold-out would be a joint job without its consent."""
    if held_out > most * rows + 4 * sqrt(rows):
        raise Refusal(
            Reason.HOLDOUT,
            f"{held_out:,} of our {rows:,} rows in the job are held out, and we allow {most:.0%}.",
            "In a new job, the initiator can hold out fewer, or we can pass a larger `holdout`.",
        )


def check_labels(terms: Terms, names: list[str]) -> None:
    """What can be told from the initiator's whole file, before it joins."""
    if len(names) < 2:
        raise Refusal(
            Reason.OWN_DATA,
            f"The rows in use have only one class, {names[0]!r}; LDA needs two or more.",
            "Is `label` the right column?",
        )
    _check_components(terms, len(names) - 1, f"{len(names)} classes")
    if len(names) * terms.label_sets > MAX_LABEL_WIDTH:
        raise Refusal(
            Reason.OWN_DATA,
            f"{terms.label_sets} label sets times {len(names)} classes is past the limit of "
            f"{MAX_LABEL_WIDTH}.",
            "Lower `label_sets`.",
        )


def check_classes(terms: Terms, names: list[str], counts: Indices) -> None:
    check_labels(terms, names)
    _guard_exact(
        terms,
        counts.min() < FEW_ROWS,
        f"Class {names[counts.argmin()]!r} has only {counts.min()} of the rows in use; "
        f"with fewer than {FEW_ROWS} its mean exposes them.",
        "If it is a typing error, mend it. Otherwise merge it with another class, or leave its "
        "rows out.",
    )


def check_encoded_width(width: int) -> None:
    if width > MAX_PARTY_WIDTH:
        cause = f"With one for each category and each piece of a curve there are {width:,} columns"
        raise Refusal(Reason.OWN_DATA, f"{cause}; the limit is {MAX_PARTY_WIDTH:,}.", _NARROW)


def check_width(terms: Terms, rows: int, width: int) -> None:
    _guard_exact(
        terms,
        4 * width > rows,
        f"{width} columns are more than a quarter of the {rows} rows in use: "
        "their weights could single people out.",
    )


def check_shapes(shapes: Shapes) -> None:
    terms, columns, width = shapes.terms, sum(shapes.columns), sum(shapes.widths)
    if columns > MAX_TOTAL_WIDTH:
        cause = f"The parties have {columns:,} columns in all; the limit is {MAX_TOTAL_WIDTH:,}."
        raise Refusal(Reason.OWN_DATA, cause, _NARROW)
    if not width:
        raise Refusal(Reason.DEGENERATE, "No party has a column that varies over the shared rows.")
    _check_components(terms, width, f"{width} independent columns")
    check_width(terms, shapes.rows, max(shapes.widths))
    _guard_exact(
        terms,
        2 * width > shapes.rows,
        f"The parties' {width} columns are more than half of the {shapes.rows} shared rows: "
        "their weights could single people out.",
    )
    _guard_exact(
        terms,
        width in shapes.widths[1:],
        "One participant holds all the columns that vary, so its part would be the whole "
        "projection, which tells it the labels.",
    )


def check_smallest_class(shapes: Shapes, counts: Indices) -> None:
    widest = max(shapes.widths[INITIATOR + 1 :])
    _guard_exact(
        shapes.terms,
        widest > 2 * counts.min(),
        f"A participant has {widest} columns, more than twice the {counts.min()} rows of the "
        "smallest class: its weights could single those people out.",
    )


def check_parts(job: Job, shapes: Shapes, unwaived: Sequence[int]) -> None:
    """A sum of exact parts must not give rows away. The guard protects only the `unwaived`."""
    ranks, components = shapes.ranks, shapes.components
    for seat in unwaived if job.sums_parts else ():
        # Where unmatched rows are kept, one participant may be alone on a row.
        alone = job.terms.keep_unmatched
        rank = ranks[seat] if alone else sum(ranks[INITIATOR + 1 :])
        if ranks[seat] and rank <= components:
            whose = f"Participant {seat} has" if alone else "The participants have"
            raise Refusal(
                Reason.GUARD,
                f"{whose} {counted(rank, 'independent column')} against "
                f"{counted(components, 'component')}: from the parts, the initiator could work out "
                "their rows.",
                f"If it agrees, participant {seat} passes `accept_exposure` in a new job.",
            )


def past_budget(components: int, depth: float, budget: int, left: int) -> Refusal:
    """`left` of a participant's `budget` is not taken by this initiator's other models."""
    taken = f", and other models have taken {budget - left} this year" if left < budget else ""
    fewer = f"A model trained with `n_components` {left} would pass. " if left else ""
    return Refusal(
        Reason.QUOTA if components <= budget else Reason.GUARD,
        f"From the bands of {counted(components, 'component')}, the initiator could work out our "
        f"rows: the columns have a depth of {depth:.1f}, the budget is {budget}{taken}. {fewer}"
        f"Otherwise it takes more columns, a `components_per_year` of {budget - left + components} "
        "in our policy, or `accept_exposure` from us.",
    )


def check_counts(shapes: Shapes, counts: Indices) -> None:
    """Coordinator: an honest initiator would have stopped the job before it sent such counts."""
    try:
        check_classes(shapes.terms, [""] * len(counts), counts)
        check_smallest_class(shapes, counts)
    except Refusal:
        cause = "it went on with a class that the guards refuse as too small"
        raise MemberFault((INITIATOR,), Reason.GUARD, cause) from None


def _check_components(terms: Terms, most: int, source: str) -> None:
    if (terms.components or 0) > most:
        raise Refusal(
            Reason.COMPONENTS,
            f"Too many components: {terms.components} were asked for, and {source} give at most "
            f"{most}.",
            "Lower `n_components`, or leave it out.",
        )
