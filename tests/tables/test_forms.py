"""Files as people save and type them give the clean file's table, or an error that says why."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading import LABELLED, content, read

from fedlda import InputError
from fedlda.tables import delimited, sources, text
from fedlda.tables.ids import id_keys

CLEAN = pd.DataFrame(
    {
        "id": [7, 8, 9, 10, 11, 12],
        "y": ["好", "bad", "好", "bad", "好", "bad"],
        "收入": [1234.5, 0.25, -3.0, 1e-9, 5.125, np.nan],
        "city": ["北京", "上海", "北京", "a, b", "上海", "北京"],
        "day": [dt.date(2024, 1, day) for day in (31, 2, 3, 4, 5, 6)],
        "flag": [True, False, True, True, False, True],
    }
)


def csv(**how):
    return CLEAN.to_csv(index=False, **how)


FORMS = {
    "semicolons": csv(sep=";"),
    "tabs": csv(sep="\t"),
    "all quoted": csv(quoting=1),
    "decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "UTF-8 mark": csv().encode("utf-8-sig"),
    "UTF-16": csv(sep="\t").encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + csv()).encode("utf-16-be"),
    "GB18030": csv().encode("gb18030"),
    "CRLF": csv(lineterminator="\r\n"),
    "CR": csv(lineterminator="\r"),
    "blank rows": "\n\n" + csv().replace("\n", "\n\n") + ",,,,,\n",
    "title": "Customers, by id\nid\n\n" + csv(),
    "separator line": "sep=;\n" + csv(sep=";"),
    "trailing separator": csv().replace("\n", ",\n"),
    "no last newline": csv().rstrip(),
    "header case and spaces": csv().replace("id,y,", " ID , Y,"),
    "pandas index": CLEAN.to_csv(),
    "spaces before quotes": csv(quoting=1).replace('","', '", "'),
    "many trailing separators": csv().replace("True\n", "True,,,\n"),
    "IDs as formulas": csv().replace("\n7,", '\n="007",'),
    "identical repeat": csv() + csv().splitlines()[2],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_text_file_gives_the_clean_table(saved, form):
    expected = content(read(saved(csv(), "clean.csv"), LABELLED))
    assert expected[3][0] == [1234.5, 2, 19753, 1]
    assert content(read(saved(FORMS[form]), LABELLED)) == expected


def test_excel_parquet_and_folders_give_it_too(saved, tmp_path):
    expected = content(read(saved(csv()), LABELLED))
    CLEAN.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    CLEAN.astype({"id": float}).to_parquet(tmp_path / "t.parquet")
    (tmp_path / "folder").mkdir()
    CLEAN[:2].to_parquet(tmp_path / "folder/a.parquet")
    CLEAN[2:].iloc[:, ::-1].to_parquet(tmp_path / "folder/b.parquet")
    (tmp_path / "folder/_SUCCESS").touch()
    for name in ("t.xlsx", "t.parquet", "folder"):
        assert content(read(tmp_path / name, LABELLED)) == expected


def test_a_partitioned_folder_keeps_its_keys(tmp_path):
    CLEAN.to_parquet(tmp_path / "t", partition_cols=["y"], index=False)
    assert read(tmp_path / "t", LABELLED).classes == ["bad", "好"]


def test_sheet_and_encoding_options(saved, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN[:2].to_excel(book, sheet_name="Old", index=False)
        CLEAN.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(InputError, match="`sheet`"):
        read(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", sheet="new").sizes == [6]
    path = saved("id,y\n1,да\n2,нет\n".encode("koi8-r"))
    assert read(path, LABELLED, encoding="koi8-r").classes == ["да", "нет"]
    with pytest.raises(InputError, match="`encoding`"):
        read(path, encoding="utf-8")


@given(st.lists(st.sampled_from(["€5", "é", "ü", "北京", "¥", "°", "£"]), min_size=1, max_size=3))
def test_utf8_is_never_taken_for_another_encoding(marks):
    data = f"id,x\n1,1 234,5 {' '.join(marks)}\n".encode()
    assert delimited._as_utf8(data, None) == (data, ())


def test_a_western_windows_file(saved):
    path = saved("id;Bonität\n1;gut\n2;mäßig\n3;très bien\n".encode("cp1252"))
    assert read(path, label="Bonität").classes == ["gut", "mäßig", "très bien"]


def keys(*columns, exact=False):
    return id_keys([pl.Series(column, dtype=pl.String) for column in columns], exact).to_list()


@pytest.mark.parametrize(
    "spellings",
    [
        ["7", "007", "7.0", " 7 ", "７"],
        ["0", "000"],
        ["2024-01-31", "2024-01-31 00:00:00.000000", "2024-01-31T00:00:00"],
        ["O'Neil A-1", "O’Neil  A–1\u200b"],
        ["é1", "E\u03011"],
        ["straße", "STRASSE"],
        ["1234", "1,234"],
    ],
)
def test_spellings_of_one_id(spellings):
    assert len(set(keys(spellings))) == 1
    assert len(set(keys(spellings, exact=True))) == len(spellings)


def test_different_ids_stay_different():
    ids = [
        "110101199003070011",
        "110101199003070012",
        "7",
        "70",
        "7.5",
        "a7",
        "a07",
        "1e5",
        "ı",
        "i",
    ]
    assert len(set(keys(ids))) == len(ids)
    assert len(set(keys(["1", "12", "1:2", "1"], ["23", "3", "3", "2:3"]))) == 4


@given(st.lists(st.text(max_size=6), min_size=1, max_size=6))
def test_an_ids_key_does_not_depend_on_its_neighbours(ids):
    assert keys(ids) == [keys([one])[0] for one in ids]


def test_ids_that_have_lost_digits_are_refused(saved, tmp_path):
    pd.DataFrame({"id": [1.0, 110101199003070011.0]}).to_parquet(tmp_path / "t.parquet")
    pd.DataFrame({"id": ["a", 110101199003070011]}).to_excel(tmp_path / "t.xlsx", index=False)
    for path in (saved("id,x\n1,2\n1.10101E+17,3\n"), tmp_path / "t.parquet", tmp_path / "t.xlsx"):
        with pytest.raises(InputError, match=r"on (line 3|row [23]) .* lost its digits"):
            read(path)


def test_repeated_ids(saved):
    table = read(saved("id,x\n1,5\n2,6\n01,5.0\n"))
    assert table.usable.tolist() == [True, True, False]
    assert "count once" in table.notices[0]
    with pytest.raises(InputError, match=r"IDs are repeated .*2 IDs.* lines 2 and 5; 3 and 6"):
        read(saved("id,y,x\n1,a,5\n2,a,6\n\n1,a,7\n2,b,6\n"), LABELLED)


def test_blank_ids_and_labels_are_left_out(saved):
    table = read(saved("id,y,x\n1,0,1\n,0,2\n3, ,3\n4,1,4\nNULL,1,5\n6,NA,6\n"), LABELLED)
    assert content(table)[1] == ["1", "4"]
    assert table.notices == [f"Left out: 2 rows with a blank {what}." for what in ("ID", "label")]


def test_labels_are_kept_as_spelled(saved):
    assert read(saved("id,y\n1,10\n2,9.50\n3,-1\n"), LABELLED).classes == ["-1", "9.50", "10"]
    assert read(saved("id,y\n1,NA\n2, EU\n3,EU\n"), LABELLED).classes == ["EU", "NA"]
    assert read(saved("id,y\n1,1\n2,1.0\n3,2.0\n"), LABELLED).labels.tolist() == [0, 0, 1]
    with pytest.raises(InputError, match="not a class label"):
        read(saved("id,y\n" + "".join(f"{i},{i}\n" for i in range(101))), LABELLED)


@pytest.mark.parametrize(
    "cells",
    [
        {"1,234.50": 1234.5, "¥300": 300, " 5 ": 5, "1,234": 1234, "300元": 300},
        {"(1,200.5)": -1200.5, "−3": -3, "-$4": -4, "$-4": -4, "5-": -5, "+1e3": 1000, "１２": 12},
        {"1.234,5": 1234.5, "1.234": 1234, "0,5": 0.5, "1 234,5 €": 1234.5},
        {"12,5 %": 0.125, "5‰": 0.005, "３％": 0.03, "0": 0},
        {"1'234.5": 1234.5, "1,23,456": 123456, ".5": 0.5, "USD 7": 7},
        {"1:30": 5400, "21:45:31.5": 78331.5, "2 days 00:00:01": 172801},
        {"1.234": 1.234, "12": 12},
        {"1": 1, "": None, "NA": None, "null": None, "?": None, "N/A": None, "nan": None},
    ],
)
def test_numbers_as_typed(column, cells):
    table = column(cells)
    assert table.columns[0].kind == "number"
    np.testing.assert_equal(table.cells[0][:, 0], np.array(list(cells.values()), float))


def test_a_mark_that_could_be_either(column, saved):
    with pytest.raises(InputError, match="`decimal`"):
        column(["1,234", "5"])
    assert column(["1,234", "5"], decimal="comma").cells[0][0, 0] == 1.234
    assert read(saved('id,x\n1,"1,234"\n')).cells[0][0, 0] == 1234
    with pytest.raises(InputError, match="`decimal`"):
        read(saved("id;x\n1;3.640\n2;950\n"))
    assert read(saved("id;x;z\n1;1.234;0.5\n2;NA;1\n")).cells[0][0, 0] == 1.234
    assert read(saved("id;x;z\n1;1.234;0,5\n")).cells[0][0, 0] == 1234


@pytest.mark.parametrize(
    "bad", ["12 kg", "inf", "-Infinity", "1e999", "#DIV/0!", "1,5", "-", "1$2", "2024-01-31"]
)
@pytest.mark.parametrize("before", [3, 500])
def test_a_bad_cell_among_numbers_is_named(column, bad, before):
    with pytest.raises(InputError, match=f"column 'x', .* on line {before + 2} "):
        column([*["0.5"] * before, bad, "2"])


def test_amounts_never_become_categories(column):
    with pytest.raises(InputError, match="'unknown' on line 32"):
        column([*range(30), *["unknown"] * 70])
    with pytest.raises(InputError, match="'-' on line 14"):
        column([*range(12), *["-"] * 70])
    with pytest.raises(InputError, match="another currency"):
        column(["$1", "€2"])


def test_text_booleans_and_codes_are_categories(column):
    table = column(["Red", " red", "", "TRUE", "true", "NA", "Red", "NA"])
    assert table.columns[0].categories == ("", "NA", "Red", "TRUE")
    assert table.cells[0][:, 0].tolist() == [2, 2, 0, 3, 3, 1, 2, 1]
    assert column(["01", "1", "2", "4+"], categorical=("X",)).cells[0][:, 0].tolist() == [
        0,
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(
    "form",
    [
        *(
            "%Y-%m-%d",
            "%Y/%-m/%-d",
            "%Y.%m.%d",
            "%Y年%-m月%-d日",
            "%Y%m%d",
            "%d/%m/%Y",
            "%-m/%-d/%Y",
        ),
        *("%d.%m.%y", "%d %b %Y", "%d-%b-%y", "%B %-d, %Y", "%a, %d %b %Y", "%Y-%m-%d 00:00:00"),
        *("%Y-%m-%dT08:00:00+08:00", "%m/%d/%Y 12:00 AM", "%Y-%m-%dT00:00:00.000Z"),
    ],
)
def test_dates_are_days(column, form):
    days = [dt.date(2024, 2, 29), dt.date(1999, 9, 3), dt.date(2021, 5, 4)]
    table = column([*(day.strftime(form) for day in days), ""])
    assert table.columns[0].kind == "date"
    np.testing.assert_equal(
        table.cells[0][:, 0], [*((d - dt.date(1970, 1, 1)).days for d in days), np.nan]
    )


def test_a_time_is_part_of_a_day(column):
    assert column(["1970-01-02 18:00", "1/13/1970 6:00 PM"]).cells[0][:, 0].tolist() == [
        1.75,
        12.75,
    ]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "ambiguous"),
        (["13/02/2024", "02/13/2024"], "other way round"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], "'2024-02-30' on line 3 is not a date"),
        (["2024-01-31", "45000", "2024-03-01"], "not a date"),
        (["13/02/65"], "century"),
    ],
)
def test_doubtful_dates_are_refused(column, cells, cause):
    with pytest.raises(InputError, match=cause):
        column(cells)


def test_the_whole_column_settles_the_order_across_pieces(monkeypatch):
    monkeypatch.setattr(sources, "_PIECE_ROWS", (2, 2))
    frame = pl.DataFrame({"id": range(3), "x": ["01/02/1970", "01/02/1970", "13/01/1970"]})
    assert np.vstack(read(sources.Frame("t", frame)).cells)[:, 0].tolist() == [31, 31, 12]
    assert read(sources.Frame("t", frame[:2]), date_order="mdy").cells[0][0, 0] == 1


def test_an_inch_mark_is_text(column):
    assert column(['27" TV', "radio"] * 3 + ['27" TV']).columns[0].categories == ('27" TV', "radio")


def test_new_rows_are_read_as_the_training_rows_were(saved):
    trained = tuple(read(saved("id;x;on\n1;€3.640;true\n2;2,5;false\n3;1;true\n")).columns)
    assert read(saved("id;x;on\n1;3.640;1\n"), trained=trained).cells[0].tolist() == [[3640, 1]]
    assert read(saved("id,x,on\n1,3.64,0\n"), trained=trained).cells[0].tolist() == [[3.64, 0]]
    for rows, cause in [
        ("1,3.640,1\n", "`decimal`"),
        ("1,$5,1\n", "another currency"),
        ("".join(f"{i},1,Y\n" for i in range(20)), "none of the categories"),
    ]:
        with pytest.raises(InputError, match=cause):
            read(saved(f"id,x,on\n{rows}"), trained=trained)


def test_names_are_left_out(column):
    table = column([f"Person {chr(65 + i % 26)}{i}" for i in range(50)])
    assert table.columns == [] and "nearly all different" in table.notices[0]


def test_choosing_columns(saved):
    path = saved('id,a,b,c,"d,e"\n1,1,2,3,4\n')
    assert [c.name for c in read(path, columns=("A,b", "d,e"), drop=("b",)).columns] == ["a", "d,e"]
    with pytest.raises(InputError, match=r"no column 'z' \(`drop`\)"):
        read(path, drop=("z",))


@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        ("", "t.csv", "empty"),
        ("id,x\n", "t.csv", "0 rows"),
        ("ids,x\n1,2\n", "t.csv", "no column 'id'(.|\n)*Did you mean 'ids'"),
        ("id,x,x\n1,2,3\n", "t.csv", "2 columns are named 'x'"),
        ("id,x,z\n1,2,3\n2,3\n", "t.csv", "Line 3 has 2 cells"),
        ("id,x,z\n1,2,3\n2,1,234,5\n", "t.csv", "Line 3 has 4 cells"),
        ('id,x\n1,"a\n2,b\n', "t.csv", "quotation"),
        ("id," + ",".join(f"x{j}" for j in range(2001)), "t.csv", "limit is 2,000"),
        (
            "id,x\n" + "".join(f"{i},c{i % 10001}\n" for i in range(30000)),
            "t.csv",
            "10,000 categories",
        ),
        ("junk", "t.parquet", "cannot be read"),
        (b"\xd0\xcf\x11\xe0junk", "t.xlsx", "not a workbook"),
        (bytes(range(256)) * 9, "t.csv", "t.csv: "),
    ],
    ids=range(12),
)
def test_a_broken_file_gets_a_message(saved, data, name, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(data, name))


def test_a_mixed_excel_column_keeps_every_digit(tmp_path):
    book = openpyxl.Workbook()
    for row in [("id", "x"), (1, 1.234e-12), ("002", "NA"), (3, "1,500.5"), (4, 1.234)]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert content(read(tmp_path / "t.xlsx"))[1:] == (
        list("1234"),
        [],
        [[1.234e-12], [-99], [1500.5], [1.234]],
    )


@given(st.lists(st.text("=+-@\t' a1", max_size=4), min_size=1))
def test_formulas_stay_text_and_come_back(cells):
    defused = text.defuse(pl.Series(cells))
    assert text.restore(defused).to_list() == cells
    for cell in defused:
        assert not cell.lstrip(" ").startswith(tuple("=+-@\t")) or cell[1:].isdigit()
