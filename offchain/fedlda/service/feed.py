"""A standing participant's entries for each model, and whether a new file is fit to list."""

from dataclasses import dataclass, replace

import numpy as np

from fedlda.agents.consent import Consent
from fedlda.agents.portfolio import Portfolio, make_portfolio
from fedlda.encoding.bands import Bands
from fedlda.encoding.model import Model
from fedlda.errors import Reason, Refusal
from fedlda.maths.arrays import Ring
from fedlda.service.book import Book
from fedlda.service.log import log
from fedlda.service.shelf import Shelf
from fedlda.tables.options import Options
from fedlda.tables.table import Table

_SAMPLE = 256  # IDs, by which the next file is judged


@dataclass(frozen=True, repr=False)
class Feed:
    shelf: Shelf
    options: Options
    consent: Consent
    book: Book
    key: bytes  # of the sample, so that the book holds no ID

    def table(self, options: Options) -> Table:
        with self.shelf.discreetly():
            return self.shelf.read(options)

    def portfolio(self, model: Model, bands: Bands) -> Portfolio:
        def make(table: Table) -> Portfolio:
            made, ids = make_portfolio(table, model, bands, self.consent), self._ids(table)
            made = replace(made, refusal=made.refusal or self._judge(model, ids))
            if made.refusal:
                log(f"We will not list this file for the model of job {model.job}. {made.refusal}")
            else:
                self._remember(model.job, ids)
            return made

        options = replace(self.options, exact_ids=model.exact_ids).for_model(model)
        with self.shelf.discreetly():
            return self.shelf.made(model.digest, options, make)

    def trained_on(self, job: int, table: Table) -> None:
        if not self.book.known_ids(job):
            self._remember(job, self._ids(table))

    def _ids(self, table: Table) -> Ring:
        return table.tags(self.key)[table.usable, 0]

    def _remember(self, job: int, ids: Ring) -> None:
        lowest = np.partition(ids, min(_SAMPLE, len(ids)) - 1)[:_SAMPLE]
        self.book.know_ids(job, lowest.astype("<u8").tobytes())

    def _judge(self, model: Model, ids: Ring) -> Refusal | None:
        sample = np.frombuffer(self.book.known_ids(model.job), "<u8")
        if self.consent.accept_drift or not len(sample):
            return None
        if (lost := 1 - np.isin(sample, ids[ids <= sample.max()]).mean()) <= 0.5:
            return None
        return Refusal(
            Reason.DRIFT,
            f"Our file has lost about {lost:.0%} of the IDs that the last one had.",
            "Have they changed their form? To list it regardless, set `accept_drift`.",
        )
