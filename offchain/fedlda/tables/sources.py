"""A file, a folder, a pipe or a frame as pieces that can be read here or on a worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

from fedlda.errors import InputError
from fedlda.limits import MAX_ROWS
from fedlda.tables import parquet
from fedlda.tables.containers import read_sheet
from fedlda.tables.folders import parts_of
from fedlda.tables.options import Options
from fedlda.tables.sheet import Sheet

_PIECE_CELLS = 1 << 22
_PIECE_ROWS = (1 << 14, 1 << 17)
_STREAMS = ("/dev/stdin", "/dev/fd/")  # these mean another file in a worker's process
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class Frame:
    name: str
    data: pl.DataFrame = field(repr=False)


@dataclass(frozen=True)
class Piped:
    """A pipe can be read only once, and only by this process."""

    origin: str
    data: bytes = field(repr=False)

    def read(self, options: Options) -> Sheet:
        return read_sheet(self.data, options)


type Source = Path | Frame | Piped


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
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{origin}: It cannot be read: {cause}") from None


def name_of(source: Source) -> str:
    if isinstance(source, Frame):
        return source.name
    source = Path(source.origin) if isinstance(source, Piped) else source
    if source.is_dir():
        return source.resolve().name
    return Path(source.stem).stem if source.suffix.lower() in _COMPRESSED else source.stem


@dataclass(frozen=True)
class _File:
    origin: str
    path: Path
    stamp: tuple[int, int]

    @classmethod
    def at(cls, path: Path) -> _File:
        status = path.stat()
        return cls(str(path), path.absolute(), (status.st_size, status.st_mtime_ns))

    def unchanged(self) -> Path:
        """A cluster may read a piece again, and the same mask must not meet other rows."""
        if _File.at(self.path).stamp != self.stamp:
            raise InputError("It changed while the job was reading it.")
        return self.path

    def read(self, options: Options) -> Sheet:
        return read_sheet(self.unchanged().read_bytes(), options)


@dataclass(frozen=True)
class _Slice:
    origin: str
    data: _File | pl.DataFrame
    root: Path | None
    header: list[str]
    start: int
    rows: int

    def read(self, options: Options) -> Sheet:
        data = self.data
        whole = (
            parquet.scan(data.unchanged(), self.root) if isinstance(data, _File) else data.lazy()
        )
        return parquet.sheet_of(whole.slice(self.start, self.rows), self.header, self.start)


def rereadable(source: Source) -> Source:
    if not isinstance(source, Path):
        return source
    with naming(str(source)):
        if source.is_dir() or (source.is_file() and not str(source).startswith(_STREAMS)):
            return source
        return Piped(str(source), source.read_bytes())


def pieces_of(source: Source, notice: Callable[[str], object] = lambda _: None) -> list[Piece]:
    if isinstance(source := rereadable(source), Piped):
        return [source]
    if isinstance(source, Frame):
        return _slices(source.name, source.data, None, source.data.columns, len(source.data))
    with naming(str(source)):
        root = source.absolute() if source.is_dir() else None
        files = parts_of(source, notice) if root else [source]

    pieces: list[Piece] = []
    header: list[str] = []
    for path in files:
        with naming(str(path)):
            file = _File.at(path)
            if not parquet.is_parquet(path):
                pieces.append(file)
                continue
            cells = parquet.scan(file.path, root)
            header = header or cells.collect_schema().names()
            rows = cells.select(pl.len()).collect().item()
            pieces += _slices(file.origin, file, root, header, rows)
    return pieces


def _slices(
    origin: str, data: _File | pl.DataFrame, root: Path | None, header: list[str], rows: int
) -> list[Piece]:
    if rows > MAX_ROWS:
        raise InputError(f"It has {rows:,} rows; the limit is {MAX_ROWS:,}.")
    least, most = _PIECE_ROWS
    step = min(max(1 << (_PIECE_CELLS // max(len(header), 1)).bit_length(), least), most)
    return [_Slice(origin, data, root, header, at, step) for at in range(0, max(rows, 1), step)]
