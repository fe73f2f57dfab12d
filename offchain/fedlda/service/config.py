"""The service's TOML file."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from fedlda.agents.consent import MOST_IDS, Consent, Trust
from fedlda.errors import InputError
from fedlda.jobs.terms import DEFAULT_EPSILON, Terms
from fedlda.ledger.accounts import parse_address
from fedlda.limits import MAX_LIVE_ASKS, MAX_REASONS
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
    most_ids: Annotated[int, Meta(ge=1)] = MOST_IDS
    components_per_year: Count | None = None
    open_days: Annotated[float, Meta(gt=0)] = 14
    training_jobs_per_month: Count = 2
    scored_rows_per_day: Count = 100_000
    asked_ids_per_day: Count | None = None


class Scoring(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The initiator's. Once they are read, the two paths are absolute."""

    model: Annotated[str, Meta(min_length=1)]
    coordinator: Annotated[str, Meta(pattern=r"^https?://[^/?#@\s]+(/[^?#\s]*)?$")]
    listen: str
    token_file: Annotated[str, Meta(min_length=1)]
    asks: Annotated[int, Meta(ge=1, le=MAX_LIVE_ASKS)] = 30_000
    renew_hours: Annotated[float, Meta(gt=0)] = 24
    open_days: Annotated[float, Meta(gt=0, le=365)] = 7
    reasons: Annotated[int, Meta(ge=0, le=MAX_REASONS)] = 0
    fallback: bool = False
    wait_ms: Annotated[int, Meta(ge=1, le=600_000)] = 2000
    keep_days: Annotated[float, Meta(gt=0)] = 400

    @property
    def timeout(self) -> int:
        return round(self.open_days * 86_400)


class _Written(msgspec.Struct, forbid_unknown_fields=True):
    out: Annotated[str, Meta(min_length=1)]
    initiators: list[str] = []
    listen: str | None = None
    scoring: Scoring | None = None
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
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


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
    listen: Address | None  # the coordinator's port, or the initiator's
    scoring: Scoring | None


def read_config(path: Path) -> Config:
    try:
        given = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        repr(given)  # fails for a hexadecimal number that no message could quote
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
    except ValueError, RecursionError:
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
    allow, table, scoring = written.allow, None, _scoring(written, folder)
    if not (scoring or written.initiators):
        raise InputError("It needs `initiators`, or for the initiator itself, [scoring].")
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
    if written.listen is not None and "coordinator" not in roles:
        raise InputError("`listen` is for a coordinator.")
    listen = scoring.listen if scoring else written.listen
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
        most_ids=allow.most_ids,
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
        listen=None if listen is None else _address(listen),
        scoring=scoring,
    )


def _scoring(written: _Written, folder: Path) -> Scoring | None:
    if not (scoring := written.scoring):
        return None
    if written.initiators or written.roles or written.table is not None or written.listen:
        raise InputError(
            "[scoring] is for the initiator, which has no `initiators`, `roles`, [table] or other "
            "`listen`."
        )
    if scoring.timeout < max(written.least_timeout, 1):
        raise InputError("`open_days` gives a timeout that is under `least_timeout`.")
    paths = {key: str(_path(folder, key, getattr(scoring, key))) for key in ("model", "token_file")}
    return msgspec.structs.replace(scoring, **paths)


def _address(written: str) -> Address:
    found = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([0-9A-Za-z.-]+)):([0-9]{1,5})", written)
    if not (found and 0 < int(found[3]) < 1 << 16):
        raise InputError(f"`listen` is HOST:PORT, such as 127.0.0.1:8460, not {written[:60]!r}.")
    return Address(found[1] or found[2], int(found[3]))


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
