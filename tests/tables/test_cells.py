"""Blanks, labels, quantities and IDs as real exports write them."""

import datetime as dt
import re

import numpy as np
import polars as pl
import pytest
from reading import LABELLED, content, lines, read, values

import fedlda
from fedlda import InputError
from fedlda.tables import sources
from fedlda.tables.options import Options
from fedlda.tables.sources import Frame
from fedlda.tasks.inputs import options_for_one
from helpers import fit, people, split


def days(*date):
    return (dt.date(*date) - dt.date(1970, 1, 1)).days


def advised(message):
    """The values that a message suggests for `missing`."""
    return tuple(re.findall(r"`missing` '([^']*)'", message))


def with_blanks(mark):
    rows = [
        f"1,good,{mark},2024-01-31,red",
        f"2,bad,1.5,{mark},red",
        f"3,good,2,2024-02-01,{mark}",
        f"4,{mark},3,2024-02-02,red",
        f"{mark},bad,4,2024-02-03,red",
        "6,bad,5,2024-02-04,",
    ]
    return lines("id,y,amount,day,colour", rows)


@pytest.mark.parametrize("mark", [".", "\\N", "--", "?", "NULL", "#N/A", " nan ", "unknown"])
def test_a_blank_is_blank_in_every_kind_of_column(saved, mark):
    clean = read(saved(with_blanks("")), LABELLED)
    assert content(clean)[1] == ["1", "2", "3", "6"]
    missing = ("Unknown",) if mark == "unknown" else ()
    table = read(saved(with_blanks(mark)), LABELLED, missing=missing)
    assert (content(table), table.notices) == (content(clean), clean.notices)


def test_a_label_that_may_be_blank_is_kept_and_named(saved):
    for spelled, path in [
        ("NA", saved("id,y\n1,EU\n2,NA\n3,US\n", "a.csv")),
        ("-", saved("id,y\n1,0\n2,-\n3,1\n", "b.csv")),
    ]:
        table = read(path, LABELLED)
        assert spelled in table.classes
        assert len(read(path, LABELLED, missing=advised(table.notices[0])).classes) == 2


def test_missing_matches_a_value_however_it_is_stored(saved):
    frame = pl.DataFrame(
        {
            "id": [9999, 2],
            "whole": [9999, 1],
            "single": pl.Series([-999.9, 1], dtype=pl.Float32),
            "typed": ["9,999.00", "1"],
            "day": [dt.datetime(9999, 12, 31, 23, 59), dt.datetime(1970, 1, 2)],
            "text day": ["31/12/9999", "02/01/1970"],
            "compact": [99991231, 19700102],
        }
    )
    table = read(Frame("t", frame), missing=("9999", "-999.9", "9999-12-31"))
    assert content(table)[1:] == (["9999", "2"], [], [[-99] * 6, [1] * 6])


def test_missing_for_one_column(saved):
    path = saved("id,a,b=c\n0,0,0\n1,1,1\n")
    assert content(read(path, missing=("A=0",)))[3] == [[-99, 0], [1, 1]]
    assert content(read(path, missing=("b=c=0",)))[3] == [[0, -99], [1, 1]]
    assert content(read(path, missing=("id=0",)))[1] == ["1"]
    with pytest.raises(InputError, match=r"no column 'z' \(`missing`\)"):
        read(path, missing=("z=0",))


def test_new_rows_remember_what_is_missing(saved):
    rows = ["1,-9999,n.k.", "2,5,a", "3,6,a", "4,7,", "5,7,a"]
    trained = tuple(read(saved(lines("id,x,c", rows)), missing=("-9999", "n.k.")).columns)
    assert trained[1].categories == ("", "a")
    table = read(saved("id,x,c\n1,-9999.0,n.k.\n2,,\\N\n"), trained=trained)
    assert content(table)[3] == [[-99, 0], [-99, 0]]


def test_a_saved_model_remembers_it_too(tmp_path):
    frames = split(*people())
    blank = [frames[0].assign(x0=frames[0]["x0"].mask(frames[0].index < 30)), *frames[1:]]
    coded = [blank[0].fillna(-9999), *frames[1:]]
    fit(coded, missing=-9999, out=tmp_path / "job")
    scores = fedlda.load(tmp_path / "job").transform(*coded)
    expected = fit(blank).transform(*blank)
    np.testing.assert_allclose(scores["ld1"].abs(), expected["ld1"].abs(), atol=1e-6)


@pytest.mark.parametrize(
    ("usual", "codes"),
    [
        (np.linspace(8, 14, 200).round(1), [-9999, -8888]),
        (np.arange(200) % 14, [96, 98]),
        (np.arange(200) % 2, [-99]),
        (40 + np.arange(200) % 55, [-9]),
        (np.arange(200) * 2, [-9, -8, -7]),
        (np.arange(200) % 8, [-9]),
        (-np.arange(200) * 80, [365243]),
        (np.arange(200) * 2, [-999, 999]),
        ([dt.date(1950, 1, 1) + dt.timedelta(99 * i) for i in range(200)], ["1900-01-01"]),
        ([dt.date(2020, 1, 1) + dt.timedelta(i) for i in range(200)], ["9999-12-31"]),
        ([20200101 + i % 28 for i in range(200)], ["99991231"]),
    ],
)
def test_a_repeated_far_off_value_is_named_and_the_advice_works(column, usual, codes):
    assert column(usual).notices == []
    (notice,) = column([*usual, *codes * 10]).notices
    assert "'x'" in notice and "on 10 rows" in notice
    mended = column([*usual, *codes * 10], missing=advised(notice))
    assert values(mended) == [*values(column(usual)), *[None] * 10 * len(codes)]


def test_a_rare_code_is_found_in_any_piece(monkeypatch):
    monkeypatch.setattr(sources, "_PIECE_ROWS", (5000, 5000))
    x = np.random.default_rng(0).normal(size=20_000)
    x[[7, 6001, 19_003]] = 1e9
    table = read(Frame("t", pl.DataFrame({"id": range(len(x)), "x": x})))
    assert "1000000000 on 3 rows" in table.notices[0]


def test_ordinary_columns_are_not_taken_for_codes():
    rng, n = np.random.default_rng(0), 5000
    columns = {
        "income": rng.lognormal(10, 1.2, n).round(-3),
        "mostly zero": rng.lognormal(8, 1, n).round() * (rng.random(n) < 0.1),
        "count": rng.poisson(0.3, n),
        "term": rng.choice([36, 60, 360], n),
        "six months": rng.choice([201810, 201811, 201812, 201901, 201902, 201903], n),
        "14 months": rng.choice([201811, 201812, *range(201901, 201913)], n),
        "change": rng.integers(-3, 12, n),
        "degrees": 5 * rng.integers(-2, 9, n),
        "percent": rng.integers(0, 100, n),
        "score": rng.integers(0, 1000, n),
    }
    assert read(Frame("t", pl.DataFrame({"id": range(n), **columns}))).notices == []


@pytest.mark.parametrize(
    "spellings",
    [
        ["low", "low.", "LOW", "ｌｏｗ"],
        ["\u00e9lev\u00e9", "e\u0301leve\u0301"],
        ["好", "好。"],
        ["1", "1.0", "１", "true"],
    ],
)
def test_spellings_of_one_label_are_one_class(saved, spellings):
    labels = [spellings[0], *spellings, "0"]
    table = read(saved(lines("id,y", (f"{i},{y}" for i, y in enumerate(labels)))), LABELLED)
    assert content(table)[2] == [*[spellings[0]] * (len(labels) - 1), "0"]
    assert all(repr(spelled) in table.notices[0] for spelled in spellings)


def test_different_labels_stay_apart(saved):
    labels = ["A", "A+", "A-", "1.5", "15", "-15", "2", "true"]
    table = read(saved(lines("id,y", (f"{i},{y}" for i, y in enumerate(labels)))), LABELLED)
    assert content(table)[2] == labels


def test_new_labels_are_spelled_as_in_training(saved):
    table = read(saved("id,y\n1,LOW\n2,new\n"), LABELLED, trained=(), classes=("low.", "high."))
    assert table.classes == ["low.", "new"]


@pytest.mark.parametrize(
    "cells",
    [
        {"4.5万": 45000, "9800": 9800, "1.1亿元": 110_000_000},
        {"12 kg": 12, "1,200.5KG": 1200.5, "": None},
        {"12,5 m²": 12.5, "80 m²": 80},
        {"18 Years and 8 Months": 224, "1yrs 11mon": 23, "1 year": 12, "5 months": 5},
        {"3年2个月": 38, "2年": 24},
        {"06SEP2020:18:00:00": days(2020, 9, 6) + 0.75, "1JAN99:00:00:00.000": days(1999, 1, 1)},
        {"Mar-19": days(2019, 3, 1), "DEC85": days(1985, 12, 1), "04/2019": days(2019, 4, 1)},
    ],
)
def test_quantities_are_numbers(column, cells):
    assert values(column(cells)) == list(cells.values())


def test_new_rows_keep_the_unit(column):
    table = column(["12 kg", "13 kg"])
    assert "'12 kg' on line 2 is read as a number" in table.notices[0]
    assert values(column(["7kg", ""], trained=tuple(table.columns))) == [7, None]
    for other in ("7 lb", "7", "heavy", "2024-01-31"):
        with pytest.raises(InputError, match=f"'{other}' on line 3 is not an amount in 'kg'"):
            column(["7 kg", other], trained=tuple(table.columns))


@pytest.mark.parametrize(
    ("form", "likeness"),
    [
        (lambda i: f"{i}.5k" if i % 4 else f"{i}", "amounts"),
        (lambda i: f"{i} {'kg' if i % 2 else 'lb'}", "amounts"),
        (lambda i: f"{i} weeks 2 days", "amounts"),
        (lambda i: f"Rs. {i + 1},200", "amounts"),
        (lambda i: f"{1960 + i}Q3", "dates"),
        (lambda i: f"3 janv. {1960 + i}", "dates"),
        (lambda i: f"{i % 28 + 1}-{'Mar' if i < 28 else 'Apr'}", "dates"),
        (lambda i: f"Tue Mar 05 09:30:{i:02} UTC 2019", "dates"),
    ],
)
def test_what_looks_like_a_quantity_never_becomes_text_in_silence(column, form, likeness):
    cells = [form(i) for i in range(50)]
    with pytest.raises(InputError, match=f"'x' looks like {likeness}.* on line"):
        column(cells)
    assert len(column(cells, categorical=("x",)).columns[0].categories) == 50
    assert f"looks like {likeness}" in column(cells[:8] * 3).notices[0]


@pytest.mark.parametrize(
    "form", ["{} High Street", "555-01{}", "10.0.0.{}", "{}@example.org", "A{}", "E11.{}", "{}-65"]
)
def test_other_text_with_digits_is_text(column, form):
    table = column([form.format(i) for i in range(20, 60)] * 2)
    assert (table.columns[0].kind, table.notices) == ("category", [])


def test_bad_cells_are_counted_and_the_advice_works(column):
    cells = [*range(20, 30), "44_", "37_"]
    with pytest.raises(InputError, match=r"'44_' on line 12 .*2 such cells") as refusal:
        column(cells)
    assert values(column(cells, missing=advised(refusal.value.hint))) == [*cells[:10], None, None]


def of_ids(ids, **options):
    return read(Frame("t", pl.DataFrame({"id": ids})), **options)


def test_ids_whose_tails_a_spreadsheet_zeroed():
    whole = [str(110101199003070011 + 7919 * i) for i in range(200)]
    zeroed = [one[:15] + "000" for one in whole]
    assert of_ids(whole).notices == of_ids([10**15 + i for i in range(200)]).notices == []
    with pytest.raises(InputError, match="lost digits: 200 "):
        of_ids([*zeroed, "11010119900307001X"])
    assert "lost digits" in of_ids(zeroed[:20] + whole[20:]).notices[0]
    assert of_ids(zeroed, categorical=("id",)).sizes == [200]


def test_an_apostrophe_before_an_id():
    assert content(of_ids(["'007", "`8", "'A9'", "O'Neil"]))[1] == ["7", "8", "a9", "o'neil"]
    assert "apostrophe" in of_ids(["'007", "8"], exact_ids=True).notices[0]


@pytest.mark.parametrize("form", ["+86{}", "86{}", "0086{}", "+86 {}", "{} 1"])
def test_phone_numbers_in_two_shapes(form):
    phones = [str(13800000000 + i) for i in range(30)]
    assert of_ids(phones).notices == of_ids([*map(form.format, phones)]).notices == []
    (notice,) = of_ids([*phones[:20], *map(form.format, phones[20:])]).notices
    assert "2 shapes" in notice and "13800" not in notice


def test_an_id_column_with_no_name(saved):
    path = saved(",y,x,\n7,a,1,\n8,b,,\n")
    with pytest.raises(InputError, match=r"columns are '', 'y', 'x'.* pass `id` ''"):
        read(path)
    assert content(read(path, ids=("",), label="y"))[1:] == (["7", "8"], ["a", "b"], [[1], [-99]])


def test_new_rows_name_every_column_that_they_lack(saved):
    trained = tuple(read(saved("id,a,b,c\n1,1,2,3\n")).columns)
    with pytest.raises(InputError, match="no column 'a', nor 'c', which the model uses"):
        read(saved("id,b\n1,2\n"), trained=trained)
    assert content(read(saved("id,a,b,c\n1,,NA,3\n"), trained=trained))[3] == [[-99, -99, 3]]


def test_keywords_become_options():
    source = Frame("t", pl.DataFrame())
    keywords = {"missing": [-1, "t:x=2"], "drop": "a", "curves": True, "separator": "\\t"}
    assert options_for_one(source, ["id"], None, keywords) == Options(
        ("id",), drop=("a",), curves=True, missing=("-1", "x=2"), separator="\t"
    )
    for wrong in ({"curves": "yes"}, {"drop": True}, {"colour": "red"}, {"separator": "||"}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            options_for_one(source, ["id"], None, wrong)
