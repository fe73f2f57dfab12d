"""A cell means the same in scoring as in training, or is refused by name."""

from dataclasses import replace

import msgspec
import pandas as pd
import polars as pl
import pytest
from reading import IDS, lines, read, values

from fedlda.calling import sources_of
from fedlda.compute import open_executor
from fedlda.errors import InputError
from fedlda.tables.rows import Rows
from fedlda.tables.table import read_table
from helpers import fit, people, split


@pytest.mark.parametrize("at", [0, 250])
@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_decimal_comma_counts_wherever_it_first_stands(saved, tmp_path, at, separator):
    rows = [separator.join([str(i), "1.234", '"2,5"' if i == at else "2"]) for i in range(300)]
    header = separator.join(["id", "a", "b"])
    assert values(read(saved(lines(header, rows)))) == [1234] * 300
    (tmp_path / "parts").mkdir()
    saved(lines(header, rows[:150]), "parts/0.csv")
    saved(lines(header, rows[150:]), "parts/1.csv")
    assert values(read(tmp_path / "parts")) == [1234] * 300


def before_format_3(columns):
    return tuple(
        replace(it, notation=msgspec.structs.replace(it.notation, percent=False, binding=False))
        for it in columns
    )


def test_the_mark_of_training_decides_unless_the_file_was_saved_in_another_way(saved):
    trained = tuple(read(saved("id\ta\tb\tc\n1\t1.5\t2,5\t3\n")).columns)
    assert values(read(saved("id\ta\tb\tc\n1\t1.234\t2,5\t3\n"), trained=trained)) == [1.234]
    assert values(read(saved("id;a;b;c\n1;1,5;2,5;3,5\n"), trained=trained)) == [1.5]
    changed = saved("id\ta\tb\tc\n1\t1.234\t2,5\t3,5\n")
    with pytest.raises(InputError, match=r"'a', '1\.234' on line 2 may hold decimals or thousands"):
        read(changed, trained=trained)
    assert values(read(changed, trained=trained, decimal="comma")) == [1234]
    assert values(read(changed, trained=before_format_3(trained))) == [1234]


@pytest.mark.parametrize(
    ("old", "new", "sign", "value"), [("12.5%", "12.5", "no", 12.5), ("12.5", "12.5%", "a", 0.125)]
)
def test_a_percent_sign_is_on_every_cell_or_on_none(column, old, new, sign, value):
    trained = tuple(column([old, "0", ""]).columns)
    assert values(column([old, "0"], trained=trained)) == values(column([old, "0"]))
    with pytest.raises(InputError, match=f"'x', '{new}' on line 3 has {sign} percent sign"):
        column(["0", new], trained=trained)
    with pytest.raises(InputError, match=r"'12\.5' on line \d has no percent sign, unlike '12\.5%"):
        column([old, new])
    assert values(column([new], trained=before_format_3(trained))) == [value]


@pytest.mark.parametrize(
    "cells",
    [
        ["£5", "5 GBP", "£5 GBP"],
        ["$5", "5 CAD", "C$5", "CAD $5"],
        ["¥5", "5 JPY", "5円"],
        ["5 RMB", "¥5", "5元", "CNY 5"],
    ],
)
def test_a_sign_and_its_own_code_are_one_currency(column, cells):
    trained = tuple(column(cells).columns)
    assert values(column(cells)) == values(column(cells, trained=trained)) == [5] * len(cells)


@pytest.mark.parametrize(
    "cells",
    [["5 CNY", "5 JPY"], ["¥5", "5元", "5円"], ["$5", "US$5", "5 CAD"], ["5", "£5 USD"]],
)
def test_currencies_that_share_a_sign_are_not_one(column, cells):
    with pytest.raises(InputError, match="another currency"):
        column(cells)
    with pytest.raises(InputError, match="another currency"):
        column(cells[-1:], trained=tuple(column(cells[:-1]).columns))


@pytest.mark.parametrize(
    ("old", "new"), [("1.5", "1.50"), ("-2", "-2.0"), ("None", ""), ("NA", ""), ("", "None")]
)
def test_a_category_is_found_as_pandas_or_a_spreadsheet_saves_it(column, old, new):
    trained = tuple(column([old, "a"], categorical=("x",)).columns)
    table = column([new, "a"], trained=trained)
    assert values(table) == [0, 1]
    assert "taken as training's" in table.notices[0]
    assert values(column([new, "a"], trained=before_format_3(trained))) == [None, 1]


def test_categories_that_training_told_apart_stay_apart(column):
    trained = tuple(column(["1.1", "1.10", "NA", "None"], categorical=("x",)).columns)
    table = column(["1.1", "1.10", "None", "1.100", ""], trained=trained)
    assert values(table) == [0, 1, 3, None, None]
    assert "2 categories unseen in training ('1.100', blank)" in table.notices[0]


CODES = ["1", "2", "3", "5", "8", "13"] * 3


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"id": range(18), "x": pd.Categorical(map(int, CODES))}),
        pl.DataFrame({"id": range(18), "x": pl.Series(CODES, dtype=pl.Categorical)}),
        pl.DataFrame({"id": range(18), "x": pl.Series(CODES, dtype=pl.Enum(CODES[:6]))}),
    ],
)
def test_a_categorical_of_numbers_is_not_an_amount(column, frame):
    (source,) = sources_of([frame], ["t"])
    assert read(source).columns == column(CODES, categorical=("x",)).columns
    amounts = column(CODES)
    assert values(read(source, trained=tuple(amounts.columns))) == values(amounts)


def test_a_categorical_id_stays_text_in_a_spreadsheet(tmp_path):
    (source,) = sources_of([pd.DataFrame({"id": pd.Categorical(["=1+1"]), "x": [1]})], ["t"])
    with open_executor() as executor:
        rows = Rows.all_of(read_table(source, IDS, executor))
        rows.write(tmp_path / "out.csv", pl.DataFrame({"ld1": [2]}))
    assert (tmp_path / "out.csv").read_text() == "id,ld1\n'=1+1,2\n"


def test_only_what_changes_a_score_is_a_warning(caplog):
    bank, *others = split(*people())
    fitted = fit([bank.assign(kind=(bank.index % 2).map("ab".__getitem__)), *others])
    assert not caplog.records
    fitted.transform(bank.assign(kind=["c", *"a" * (len(bank) - 1)]), *others)
    assert {record.levelname for record in caplog.records} == {"WARNING"}
    assert "1 category unseen in training ('c')" in caplog.text
    fit([bank.assign(x0=bank["x0"].mask(bank.index < 9)), *others])
    assert "filled with its mean" in caplog.text
