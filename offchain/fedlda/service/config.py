"""The service's TOML file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from fedlda.agents.consent import Consent, Trust
from fedlda.errors import InputError
from fedlda.jobs.terms import DEFAULT_EPSILON, Terms
from fedlda.ledger.accounts import parse_address
from fedlda.tables.options import Options
from fedlda.tasks.inputs import options_for_one

Role = Literal["participant", "coordinator", "auditor"]
Count = Annotated[int, Meta(ge=0)]
_ASKED_PER_SCORED = 10


class _Allow(msgspec.Struct, forbid_unknown_fields=True):
    epsilon: float = DEFAULT_EPSILON
    exact: bool = False
    joint: bool = False
    holdout: float = 0.0
    keep_unmatched: bool = False
    accept_exposure: bool = False
    accept_drift: bool = False
    components_per_year: Count | None = None
    open_days: Annotated[float, Meta(gt=0)] = 14
    training_jobs_per_month: Count = 2
    scored_rows_per_day: Count = 100_000
    asked_ids_per_day: Count | None = None


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    out: Annotated[str, Meta(min_length=1)]
    initiators: Annotated[list[str], Meta(min_length=1)]
    coordinators: list[str] = []
    auditors: list[str] = []
    trust: list[str] = []
    roles: Annotated[list[Role], Meta(min_length=1)] | None = None
    jobs_at_once: Annotated[int, Meta(ge=1, le=1000)] = 16
    least_timeout: Count = 60
    poll_seconds: Annotated[float, Meta(ge=0.01, le=3600)] = 0.05
    unpin_after_days: Annotated[float, Meta(ge=0)] = 7
    table: dict[str, Any] | None = None
    reasons: dict[str, list[str]] = {}
    allow: _Allow = msgspec.field(default_factory=_Allow)


class _Table(msgspec.Struct):
    file: Annotated[str, Meta(min_length=1)]
    id: str | Annotated[list[str], Meta(min_length=1)]


@dataclass(frozen=True)
class Limits:
    """For each initiator."""

    training_jobs_per_month: int
    scored_rows_per_day: int
    asked_ids_per_day: int
    open_days: float = 14  # the longest timeout of a scoring job


@dataclass(frozen=True)
class OwnTable:
    file: Path
    options: Options


@dataclass(frozen=True)
class Config:
    out: Path
    initiators: tuple[str, ...]
    roles: tuple[Role, ...]
    jobs_at_once: int  # of each initiator
    least_timeout: int
    poll_seconds: float
    unpin_after_days: float
    table: OwnTable | None
    consent: Consent
    limits: Limits


def read_config(path: Path) -> Config:
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        repr(given)  # fails for a hexadecimal number that no message could quote
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path} has a number that is too long, or nests too deeply.") from None
    try:
        return _config(msgspec.convert(given, _Written), path.absolute().parent)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: {as_keys(str(error))}.") from None
    except InputError as error:
        raise InputError(f"{path}: {as_keys(error.message)}", as_keys(error.hint)) from None


def as_keys(text: str) -> str:
    """Settings are keys of the file here, so the command line must not spell them as flags."""
    return text.replace("`$.", "`").replace("`", "'")


def _config(written: _Written, folder: Path) -> Config:
    allow, table = written.allow, None
    if written.table is not None:
        table = _own_table(written.table, folder)
    roles = written.roles or (["participant"] if table else ["coordinator", "auditor"])
    if ("participant" in roles) != bool(table):
        raise InputError("[table] is for a participant, and a participant needs one.")
    if table and not written.coordinators:
        raise InputError(
            "A participant needs `coordinators`: `trust` names only the other participants.",
            "To upgrade, move the coordinator's address from `trust` to `coordinators`, and any "
            "auditor's to `auditors`.",
        )
    Terms(epsilon=allow.epsilon, holdout=allow.holdout)  # the same ranges hold for a limit
    consent = Consent(
        trust=Trust(
            coordinators=tuple(map(parse_address, written.coordinators)),
            auditors=tuple(map(parse_address, written.auditors)),
            participants=tuple(map(parse_address, written.trust)),
        ),
        epsilon=allow.epsilon,
        exact=allow.exact,
        joint=allow.joint,
        holdout=allow.holdout,
        keep_unmatched=allow.keep_unmatched,
        accept_exposure=allow.accept_exposure,
        accept_drift=allow.accept_drift,
        components_per_year=allow.components_per_year,
        reasons=tuple((name, tuple(columns)) for name, columns in written.reasons.items()),
    )
    asked = allow.asked_ids_per_day
    if asked is None:
        asked = _ASKED_PER_SCORED * allow.scored_rows_per_day
    return Config(
        out=_path(folder, "out", written.out),
        initiators=tuple(dict.fromkeys(map(parse_address, written.initiators))),
        roles=tuple(roles),
        jobs_at_once=written.jobs_at_once,
        least_timeout=written.least_timeout,
        poll_seconds=written.poll_seconds,
        unpin_after_days=written.unpin_after_days,
        table=table,
        consent=consent,
        limits=Limits(
            allow.training_jobs_per_month, allow.scored_rows_per_day, asked, allow.open_days
        ),
    )


def _path(folder: Path, key: str, written: str) -> Path:
    if "\0" in written:
        raise InputError(f"`{key}` holds a NUL character, which no path can.")
    return folder / written


def _own_table(given: dict[str, Any], folder: Path) -> OwnTable:
    try:
        named = msgspec.convert(given, _Table)
    except msgspec.ValidationError as error:
        raise InputError(f"In [table]: {error}.") from None
    file = _path(folder, "file", named.file)
    ids = [named.id] if isinstance(named.id, str) else named.id
    keywords = {key: value for key, value in given.items() if key not in _Table.__struct_fields__}
    return OwnTable(file, options_for_one(file, ids, None, keywords))
