"""`run`: one operator's files in, a whole job's folder out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fedlda.agents.workplace import Observer
from fedlda.compute import open_executor
from fedlda.errors import InputError
from fedlda.jobs.terms import Terms
from fedlda.limits import MAX_PARTIES
from fedlda.protocol import guards
from fedlda.tables.options import Options
from fedlda.tables.sources import Source, name_of, rereadable
from fedlda.tasks.inputs import options_for, reading
from fedlda.tasks.recency import read_recency
from fedlda.tasks.run_folder import distinct_names
from fedlda.tasks.services import Services

if TYPE_CHECKING:
    from fedlda.tasks.rehearsal import Finished


@contextmanager
def run(
    sources: Sequence[Source],
    ids: Sequence[str],
    label: str,
    out: Path,
    terms: Terms,
    file_options: Mapping[str, object],
    services: Services,
    observer: Observer,
    holdout_by: str | None = None,
) -> Iterator[Finished]:
    """Nothing is made in `out` until every file is read. The rows stay open inside the block."""
    if not 2 <= len(sources) <= MAX_PARTIES:
        raise InputError(f"A job has 2 to {MAX_PARTIES} data parties, not {len(sources)}.")
    names = distinct_names([name_of(source) for source in sources])
    base = Options(tuple(ids), exact_ids=terms.exact_ids)
    options = [options_for(name, names, base, **file_options) for name in names]
    options[0] = replace(options[0], label=label)
    if holdout_by:
        sources = [rereadable(sources[0]), *sources[1:]]

    with (
        open_executor(services.scheduler, observer.track) as executor,
        reading(sources, options, executor) as finish_reading,
    ):
        # This takes a second to load, which the reading hides.
        from fedlda.tasks.rehearsal import rehearse

        tables = finish_reading()
        guards.check_labels(terms, tables[0].classes)
        for table, name in zip(tables, names, strict=True):
            table.name = name
        tables[0].recency = read_recency(sources[0], tables[0], terms, holdout_by)
        yield rehearse(tables, out, terms, services, executor, observer)
