"""What a file is, by its first bytes and not by its name. A compressed file is unpacked first."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from fedlda.errors import InputError
from fedlda.tables import parquet
from fedlda.tables.delimited import read_delimited
from fedlda.tables.options import Options
from fedlda.tables.sheet import Sheet

MAX_UNPACKED_BYTES = 4 << 30
_ZIP = b"PK\x03\x04"
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_STEP = 1 << 20  # bytes
_SAVE = "Save the table as CSV, Parquet or .xlsx."
_NOT_READ = {
    rb"(?i)(\xef\xbb\xbf)?\s*(<(!doctype|html|head|meta|body|table|style|div)\b|mime-version:)": (
        "a web page (HTML), whatever its name",
        "Open it in a spreadsheet, and save it as .xlsx or CSV.",
    ),
    rb"(\xef\xbb\xbf)?\s*<\?xml": ("XML, whatever its name", _SAVE),
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"': ("JSON", _SAVE),
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\0 ]": (
        "an archive of a kind that is not read",
        "Unpack it first.",
    ),
    rb"ORC[\0-\x08\n\x0b-\x1f]|Obj\x01|ARROW1\0|%PDF-|SQLite format|\0{12}\xc2\xea|<stata_dta>": (
        "in a format that is not read",
        _SAVE,
    ),
}


def read_sheet(data: bytes, options: Options) -> Sheet:
    try:
        data = _unpacked(data)
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"It is compressed, but damaged or cut short: {error}.") from None
    except RuntimeError:  # how zipfile reports a password or an unknown method
        raise InputError("It needs a password or another program.", "Unpack it first.") from None
    if data.startswith(parquet.MAGIC) and data.endswith(parquet.MAGIC):
        return parquet.sheet_of(parquet.scan(data))
    if data.startswith((_ZIP, _OLD_WORKBOOK)):
        from fedlda.tables.excel import read_excel

        return read_excel(data, options)
    for start, (kind, hint) in _NOT_READ.items():
        if re.match(start, data):
            raise InputError(f"It is {kind}.", hint)
    return read_delimited(data, options)


def _unpacked(data: bytes) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        return _joined(_steps(gzip.open(io.BytesIO(data))))
    if re.match(rb"BZh[1-9](1AY|\x17rE)", data):
        return _joined(_streams(data, bz2.BZ2Decompressor))
    if data.startswith(b"\xfd7zXZ"):
        return _joined(_streams(data, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)))
    if not data.startswith(_ZIP):
        return data
    archive = zipfile.ZipFile(io.BytesIO(data))
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        return data
    files = [name for name in archive.namelist() if not re.search(r"^__MACOSX/|(^|/)\.|/$", name)]
    if len(files) != 1:
        raise InputError(
            f"It is a zip archive of {len(files)} files.",
            "Unpack it, and name the table's file or folder.",
        )
    return _joined(_steps(archive.open(files[0])))


def _steps(file: Any) -> Iterator[bytes]:
    return iter(partial(file.read, _STEP), b"")


def _streams(data: bytes, decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` stop in silence at a later stream that they cannot begin."""
    steps, rest = _steps(io.BytesIO(data)), b""
    while rest := rest or next(steps, b""):
        if rest := rest.lstrip(b"\0"):  # padding
            stream = decompressor()
            while not stream.eof:
                if stream.needs_input and not (rest := rest or next(steps, b"")):
                    raise EOFError("it ends inside a stream")
                yield stream.decompress(rest, _STEP)
                rest = b""
            rest = stream.unused_data


def _joined(steps: Iterator[bytes]) -> bytes:
    limit = f"the limit of {MAX_UNPACKED_BYTES >> 30} GiB"
    try:
        with io.BytesIO() as whole:
            for step in steps:
                if whole.write(step) and whole.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(f"It unpacks to more than {limit}.", "Unpack it first.")
            return whole.getvalue()
    except MemoryError:
        hint = "Split it into a folder of files, or save it as Parquet."
        raise InputError(f"It unpacks to more than memory holds, or than {limit}.", hint) from None
