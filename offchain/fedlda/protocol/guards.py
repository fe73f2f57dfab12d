"""Refusals: jobs that cannot work, and jobs whose result would expose people."""

from fedlda.encoding.features import FEW_ROWS
from fedlda.errors import Reason, Refusal
from fedlda.jobs.phases import INITIATOR
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_LABEL_WIDTH, MAX_PARTY_WIDTH, MAX_TOTAL_WIDTH
from fedlda.maths.arrays import Indices
from fedlda.protocol.shapes import Shapes

LEAST_ROWS = 20
_NARROW = "Leave columns out with `drop` or `columns`."


def _guard(terms: Terms, exposed: bool, cause: str) -> None:
    if exposed and not terms.accept_exposure:
        hint = "To go on regardless, every data party must pass `accept_exposure`."
        raise Refusal(Reason.GUARD, cause, hint)


def describe_match(shared: int, own: int) -> str:
    matched = f"{shared:,} of its {own:,} rows are held by every party."
    causes = (
        "Does `id` name the same thing at each party, spelled the same way (prefixes, hashing, "
        "the order of a composite key)? Do the files cover the same people and period?"
    )
    if not shared:
        raise Refusal(Reason.NO_SHARED_ROWS, f"There are no shared rows: {matched}", causes)
    return f"Only {matched} {causes}" if 2 * shared < own else matched


def check_rows(terms: Terms, shared: int) -> None:
    cause = f"Only {shared} rows are shared; with fewer than {LEAST_ROWS} the result exposes them."
    _guard(terms, shared < LEAST_ROWS, cause)


def check_labels(terms: Terms, names: list[str]) -> None:
    """What can be told from the initiator's whole file, before it joins."""
    if len(names) < 2:
        raise Refusal(
            Reason.OWN_DATA,
            f"The rows in use have only one class, {names[0]!r}; LDA needs two or more.",
            "Is `label` the right column?",
        )
    _check_components(terms, len(names) - 1, f"{len(names)} classes")


def check_classes(terms: Terms, names: list[str], counts: Indices) -> None:
    check_labels(terms, names)
    if len(names) * terms.label_sets > MAX_LABEL_WIDTH:
        raise Refusal(
            Reason.OWN_DATA,
            f"{terms.label_sets} label sets times {len(names)} classes is past the limit of "
            f"{MAX_LABEL_WIDTH}.",
            "Lower `label_sets`.",
        )
    _guard(
        terms,
        counts.min() < FEW_ROWS,
        f"Class {names[counts.argmin()]!r} has only {counts.min()} of the rows in use; "
        f"with fewer than {FEW_ROWS} its mean exposes them.",
    )


def check_encoded_width(width: int) -> None:
    if width > MAX_PARTY_WIDTH:
        cause = f"With one for each category and each piece of a curve there are {width:,} columns"
        raise Refusal(Reason.OWN_DATA, f"{cause}; the limit is {MAX_PARTY_WIDTH:,}.", _NARROW)


def check_width(terms: Terms, rows: int, width: int) -> None:
    _guard(
        terms,
        4 * width > rows,
        f"{width} columns are more than a quarter of the {rows} rows in use: "
        "their weights could single people out.",
    )


def check_shapes(terms: Terms, shapes: Shapes) -> None:
    width, rank = sum(shapes.columns), sum(shapes.widths)
    if width > MAX_TOTAL_WIDTH:
        cause = f"The parties have {width:,} columns in all; the limit is {MAX_TOTAL_WIDTH:,}."
        raise Refusal(Reason.OWN_DATA, cause, _NARROW)
    if not rank:
        raise Refusal(Reason.DEGENERATE, "No party has a column that varies over the shared rows.")
    _check_components(terms, rank, f"{rank} independent columns")
    _guard(
        terms,
        2 * rank > shapes.rows,
        f"The parties' {rank} columns are more than half of the {shapes.rows} shared rows: "
        "their weights could single people out.",
    )
    _guard(
        terms,
        rank in shapes.widths[1:],
        "One participant holds all the columns that vary, so its part would be the whole "
        "projection, which tells it the labels.",
    )
    if terms.joint:
        check_joint(terms, shapes.ranks, terms.components or shapes.classes - 1)


def check_smallest_class(terms: Terms, shapes: Shapes, counts: Indices) -> None:
    """The initiator's alone: nobody else may know the counts before Submit."""
    widest = max(shapes.widths[INITIATOR + 1 :])
    _guard(
        terms,
        widest > 2 * counts.min(),
        f"A participant has {widest} columns, more than twice the {counts.min()} rows of the "
        "smallest class: its weights could single those people out.",
    )


def check_joint(terms: Terms, ranks: tuple[int, ...], components: int) -> None:
    rank = sum(ranks[INITIATOR + 1 :])
    _guard(
        terms,
        rank <= components,
        f"The participants have {rank} independent columns and there are {components} components: "
        "from their joint parts the initiator could work out their rows.",
    )


def _check_components(terms: Terms, most: int, source: str) -> None:
    if (terms.components or 0) > most:
        raise Refusal(
            Reason.COMPONENTS,
            f"Too many components: {terms.components} were asked for, and {source} give at most "
            f"{most}.",
            "Lower `n_components`, or leave it out.",
        )
