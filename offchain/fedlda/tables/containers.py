"""What a file is, by its first bytes and not by its name. A compressed file is unpacked first."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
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
_COMPRESSIONS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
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
    for start, opened in _COMPRESSIONS.items():
        if re.match(start, data):
            return _read_all(opened(io.BytesIO(data)))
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
    return _read_all(archive.open(files[0]))


def _read_all(stream: Any) -> bytes:
    whole = io.BytesIO()
    while whole.write(stream.read(1 << 24)):
        if whole.tell() > MAX_UNPACKED_BYTES:
            raise InputError(
                f"It unpacks to over {MAX_UNPACKED_BYTES >> 30} GiB, the limit.", "Unpack it first."
            )
    return whole.getvalue()
