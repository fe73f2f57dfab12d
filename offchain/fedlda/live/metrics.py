"""The figures behind `GET /metrics`. None names an applicant."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from fedlda.encoding.coverage import Coverage
from fedlda.live.line import Line

_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "fedlda", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "fedlda", registry=registry)

        self.requests = counter("requests", "Requests for scores.", "status")
        self.predictions = counter("predictions", "Scored, by fallback, or in error.", "outcome")
        self.spoilt = counter("spoilt_entries", "Entries that did not open.", "partner")
        self.failed_renewals = counter("failed_renewals", "Jobs that never opened.")
        self.seconds = Histogram(
            "fedlda_request_seconds", "Time to answer.", buckets=_SECONDS, registry=registry
        )
        self._up = gauge("partners_up", "1 while we can score with our partners.")
        self._job = gauge("job", "The job that serves, or 0.")
        self._asks = gauge("asks_left", "People that it may still be asked about.")
        self._allowance = gauge("allowance_left", "People that it may still find.", "partner")
        self._age = gauge("listing_age_seconds", "Since the listing was posted.", "partner")
        self._rows = gauge("listing_rows", "People in the listing.", "partner")
        self._coverage = gauge("coverage", "The share of recent applicants known.", "partner")
        self._trained = gauge("coverage_trained", "The share known in training.", "partner")
        self._collapsed = gauge("coverage_collapsed", "1 if it has collapsed.", "partner")

    def text(self, line: Line | None, up: bool, coverage: Sequence[Coverage], now: float) -> bytes:
        self._up.set(up)
        self._job.set(line.job.number if line else 0)
        self._asks.set(line.asks_left if line else 0)
        for gauge in (self._allowance, self._age, self._rows):
            gauge.clear()
        for place, partner in enumerate(line.listings.partners) if line else ():
            assert line
            self._allowance.labels(partner.name).set(line.allowances_left[place])
            self._age.labels(partner.name).set(max(now - line.listed_at[place], 0))
            self._rows.labels(partner.name).set(line.listings.sizes[place])
        for gauge in (self._coverage, self._trained, self._collapsed):
            gauge.clear()
        for one in coverage:
            self._coverage.labels(one.name).set(one.share)
            self._trained.labels(one.name).set(one.trained)
            self._collapsed.labels(one.name).set(one.has_collapsed)
        return generate_latest(self._registry)
