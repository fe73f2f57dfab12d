"""The registry of formats: how the jobs, models and certificates of each version are opened.

An older format's code is loaded only when something of that version is met.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedlda.encoding.bands import Bands
from fedlda.encoding.model import Model
from fedlda.errors import InputError
from fedlda.files import Versioned, damaged, read_json
from fedlda.jobs.job import Job
from fedlda.jobs.terms import decode_method
from fedlda.version import FORMAT

if TYPE_CHECKING:
    from fedlda.audit.certificate import Certificate
    from fedlda.audit.full import Replay
    from fedlda.ledger.chain import Chain
    from fedlda.ledger.ledger import Ledger


class Format:
    """This release's. Each older one overrides what differs."""

    signs_runs = True  # a run's index holds its models' digests, and its summary's signature

    def job(self) -> type[Job]:
        return Job

    def replay(self, job: Job) -> type[Replay]:
        from fedlda.audit.answers import ScoringReplay
        from fedlda.audit.full import Replay

        return ScoringReplay if job.terms.scores else Replay

    def bands(self, model: Model) -> Bands | None:
        """A participant's own, for a scoring job. Any model that cannot score is refused."""
        return model.bands

    def read_model(self, path: Path) -> Model:
        model = read_json(path, Model)
        if model != model.stamped():
            raise damaged(path, "it was changed after its job, and no longer matches its digest")
        return model

    def read_certificate(self, path: Path) -> Certificate:
        from fedlda.audit.certificate import Certificate

        return read_json(path, Certificate)


class _Format2(Format):
    def job(self) -> type[Job]:
        from fedlda.format2.job import Job2

        return Job2

    def bands(self, model: Model) -> Bands | None:
        from fedlda.format2.bands import bands_of

        return bands_of(model)

    def replay(self, job: Job) -> type[Replay]:
        from fedlda.format2.replay import Replay2

        return Replay2

    def read_certificate(self, path: Path) -> Certificate:
        from fedlda.format2.certificate import Certificate2

        return read_json(path, Certificate2)


class _Format1(Format):
    """Its jobs are on a contract of their own, and state no version."""

    signs_runs = False

    def bands(self, model: Model) -> Bands | None:
        raise InputError(f"The model of job {model.job} is of format 1.", "Train again to score.")

    def replay(self, job: Job) -> type[Replay]:
        from fedlda.format1.replay import Replay1

        return Replay1

    def read_model(self, path: Path) -> Model:
        from fedlda.format1.models import read_model

        return read_model(path)

    def read_certificate(self, path: Path) -> Certificate:
        raise InputError(f"{path} is not a certificate: format 1 has none.")


_FORMATS = {1: _Format1(), 2: _Format2(), FORMAT: Format()}


def format_of(version: int) -> Format:
    return _FORMATS[version]


def read_model(path: Path) -> Model:
    return format_of(read_json(path, Versioned).version).read_model(path)


def read_scoring_model(path: Path) -> tuple[Model, Bands | None]:
    model = read_model(path)
    return model, format_of(model.version).bands(model)


def read_certificate(path: Path) -> Certificate:
    return format_of(read_json(path, Versioned).version).read_certificate(path)


def _job(chain_id: int, contract: str, created: Mapping[str, Any]) -> Job:
    """Terms of an unknown version make a job of ours that is not `readable`."""
    stated = decode_method(created["method"]).get("version")
    known = next((it for version, it in _FORMATS.items() if version == stated), _FORMATS[FORMAT])
    return known.job().created(chain_id, contract, created)


def ledger_at(chain: Chain, address: str) -> Ledger:
    """One that reads the jobs of every format."""
    from fedlda.ledger.abi import CURRENT
    from fedlda.ledger.ledger import Ledger

    current = Ledger(chain, address, CURRENT.reading(_job))
    if current.is_genuine():
        return current
    from fedlda.format1.contract import CONTRACT

    return Ledger(chain, address, CONTRACT)
