"""The options that say how to read a table, and the argument that names one."""

from pathlib import Path
from typing import Any

import click


class _TablePath(click.Path):
    """A file, a folder or a pipe. A dash is standard input."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert("/dev/stdin" if value == "-" else value, param, ctx)


def _repeated(name: str, metavar: str, text: str) -> Any:
    return click.option(name, multiple=True, metavar=metavar, help=text)


TABLE = _TablePath(exists=True, path_type=Path)

FORMAT = {
    "encoding": _repeated("--encoding", "NAME", "Of a text file, such as gb18030."),
    "separator": _repeated("--separator", "CHAR", "Of a text file that does not show it."),
    "sheet": _repeated("--sheet", "NAME", "Of a workbook."),
    "decimal": _repeated("--decimal", "point|comma", "Where the file does not show it."),
    "date_order": _repeated("--date-order", "dmy|mdy", "Where the file does not show it."),
    "missing": _repeated("--missing", "[COL=]VALUE", "This value means blank; repeat it for more."),
}
COLUMNS = {
    "columns": _repeated("--columns", "COLS", "Use only these columns; repeat it, or use commas."),
    "drop": _repeated("--drop", "COLS", "Leave these columns out."),
    "categorical": _repeated("--categorical", "COLS", "These hold codes, not amounts."),
    "curves": click.option(
        "--curves", is_flag=True, help="Fit a curve to each numeric or date column."
    ),
}


def file_options_of(given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in COLUMNS | FORMAT if name in given}
