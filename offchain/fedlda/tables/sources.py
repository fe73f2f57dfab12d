"""A file, a folder or a frame as pieces that can be read one at a time, here or on a worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeAlias
from urllib.parse import unquote

import polars as pl

from fedlda.errors import InputError
from fedlda.limits import MAX_ROWS
from fedlda.tables.delimited import read_delimited
from fedlda.tables.options import Options
from fedlda.tables.sheet import Sheet

_PIECE_CELLS = 1 << 22
_PIECE_ROWS = (1 << 14, 1 << 17)
_PARQUET = (".parquet", ".pq", ".parq")
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst", ".7z", ".rar")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class Frame:
    name: str
    data: pl.DataFrame = field(repr=False)


Source: TypeAlias = Path | Frame


class Piece(Protocol):
    @property
    def origin(self) -> str: ...

    def read(self, options: Options) -> Sheet: ...


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Say which file an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: {error.message}", error.hint) from None
    except OSError as error:
        raise InputError(f"{origin}: It cannot be read: {error.strerror or error}.") from None
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{origin}: It cannot be read: {str(error).splitlines()[0]}") from None


def name_of(source: Source) -> str:
    if isinstance(source, Frame):
        return source.name
    return source.resolve().name if source.is_dir() else source.stem


def is_typed(source: Source) -> bool:
    """Parquet in, Parquet out."""
    return isinstance(source, Frame) or source.is_dir() or source.suffix.lower() in _PARQUET


@dataclass(frozen=True)
class _File:
    origin: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def at(cls, path: Path) -> "_File":
        status = path.stat()
        return cls(str(path), path.resolve(), (status.st_size, status.st_mtime_ns))

    def unchanged(self) -> Path:
        """A cluster may read a piece again, and the same mask must not meet other rows."""
        if _File.at(self.path).stamp != self.stamp:
            raise InputError("It changed while the job was reading it.")
        return self.path

    def read(self, options: Options) -> Sheet:
        if self.path.suffix.lower() in _WORKBOOKS:
            from fedlda.tables.excel import read_excel

            return read_excel(self.unchanged(), options)
        if self.path.suffix.lower() in _ARCHIVES:
            raise InputError("It is compressed.", "Unpack it first.")
        return read_delimited(self.unchanged(), options)


@dataclass(frozen=True)
class _Slice:
    origin: str
    data: _File | pl.DataFrame
    header: list[str]
    constants: dict[str, str | None]  # from folders named key=value
    start: int
    rows: int

    def read(self, options: Options) -> Sheet:
        whole = _scan(self.data.unchanged()) if isinstance(self.data, _File) else self.data.lazy()
        own = whole.collect_schema().names()
        if {*own, *self.constants} != set(self.header):
            raise InputError("Its columns differ from those of the folder's first file.")
        cells = whole.slice(self.start, self.rows).with_columns(
            pl.lit(value, pl.String).alias(key)
            for key, value in self.constants.items()
            if key not in own
        )
        places = {name: place for place, name in enumerate(cells.collect_schema())}
        ordered = cells.select(pl.nth(places[n]).alias(str(i)) for i, n in enumerate(self.header))
        return Sheet(self.header, ordered, self.start + 1, typed=True)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _starts(rows: int, columns: int) -> range:
    if rows > MAX_ROWS:
        raise InputError(f"It has {rows:,} rows; the limit is {MAX_ROWS:,}.")
    least, most = _PIECE_ROWS
    step = 1 << (_PIECE_CELLS // max(columns, 1)).bit_length()
    return range(0, max(rows, 1), min(max(step, least), most))


def pieces_of(source: Source) -> list[Piece]:
    if isinstance(source, Frame):
        data = source.data
        starts = _starts(*data.shape)
        return [_Slice(source.name, data, data.columns, {}, at, starts.step) for at in starts]
    if not is_typed(source):
        with naming(str(source)):
            return [_File.at(source)]

    pieces: list[Piece] = []
    header: list[str] = []
    for path in _parquet_files(source):
        folders = path.relative_to(source).parts[:-1]
        pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
        constants = {k: None if v == "__HIVE_DEFAULT_PARTITION__" else v for k, v in pairs}
        with naming(str(path)):
            file = _File.at(path)
            header = header or list(dict.fromkeys([*_scan(path).collect_schema(), *constants]))
            starts = _starts(_scan(path).select(pl.len()).collect().item(), len(header))
        pieces += [_Slice(file.origin, file, header, constants, at, starts.step) for at in starts]
    return pieces


def _parquet_files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = [
        path
        for path in sorted(source.rglob("*"))
        if path.suffix.lower() in _PARQUET
        and path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(source).parts)
    ]
    if not files:
        raise InputError(f"{source}: The folder holds no Parquet files.")
    return files
