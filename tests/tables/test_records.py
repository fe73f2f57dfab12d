"""JSON records are read as a file of each row would be."""

import csv
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import model_of, read

from fedlda.compute import open_executor
from fedlda.encoding.columns import Column, Notation
from fedlda.errors import InputError
from fedlda.tables import records
from fedlda.tables.dates import iso_days, read_dates
from fedlda.tables.ids import id_keys, plain_key
from fedlda.tables.options import Options
from fedlda.tables.records import RecordReader
from fedlda.tables.rows import Rows

KEY = bytes(range(32))
AMOUNT, GRADE = Column("amount", "number"), Column("Grade", "category", ("a", "b"))
COLUMNS = [
    Column("x", "number"),
    Column("x", "number", notation=Notation(percent=True, missing=("-9999",), binding=True)),
    Column("x", "number", notation=Notation("comma", "€", missing=("-9999", "*_"), binding=True)),
    Column("x", "number", notation=Notation(unit="kg")),
    Column("x", "date"),
    Column("x", "date", notation=Notation("mdy", missing=("9999-12-31",))),
    Column(
        "x", "category", ("1", "1.5", "None", "true", "Öl"), Notation(missing=("7",), binding=True)
    ),
]
TEXTS = [
    *("", " ", "NA", "None", "?", "7", "007", "-0.5", " 1.5", "1.50", "1,5", "1.234", "1,234"),
    *("1.234,5", "1e3", "1e400", "12%", "€5", "$5", "(40)", "12 kg", "3 lb", "5_", "-9999", "öl"),
    *("2024-01-31", "2024-02-30", "01/02/2024", "13/02/2024", "02/13/2024", "1/2/45", "20240131"),
    *("9999-12-31", "2024-01-31T10:00:00Z", "TRUE", "other", '="1"'),
]
VALUES = st.one_of(
    st.sampled_from(TEXTS),
    st.sampled_from([None, True, False, 0, 1, 1.0, 1.5, 1.234, -9999, 20240131, np.nan]),
    st.integers(-(10**6), 10**6),
)
IDS = st.one_of(
    st.integers(-5, 10**20),
    st.sampled_from([7.0, 7.5, 1e17, True, None, "NA", "'007", " Ab  C", "ＡＢ", "1.1E+17", "7.0"]),
    st.text("07aB.-@, ", max_size=5),
)


def as_file(record):
    def spelled(name, value):
        if name == "x" and value == 1.234:
            return "1.2340"  # no reader takes this for a thousand
        if value == 7:
            return 7  # a JSON 7.0 is a typed cell, not the text "7.0"
        if isinstance(value, bool):
            return str(value).lower()
        return "" if value is None or value != value else value

    out = io.StringIO()
    rows = [list(record), [spelled(name, value) for name, value in record.items()]]
    csv.writer(out, delimiter="\t", lineterminator="\n").writerows(rows)
    return out.getvalue()


def assert_read_as_files(model, batch, path):
    reader = RecordReader(model)
    got, again = reader.read(batch), reader.read(batch)
    assert again.errors == got.errors
    np.testing.assert_array_equal(again.cells, got.cells)
    for row, record in enumerate(batch):
        path.write_text(as_file(record))
        try:
            table = read(path, Options((), exact_ids=model.exact_ids).for_model(model))
        except InputError:
            assert got.errors[row], record
            assert np.isnan(got.cells[row]).all()
            continue
        if "the other way round from the column" in (got.errors[row] or ""):
            assert table.columns[0].notation.reading != model.columns[0].notation.reading
            continue
        assert got.errors[row] is None, record
        np.testing.assert_array_equal(got.cells[row], table.cells[0][0], str(record))
        assert got.keys[row] == table.partitions[0].keys[0]
        with open_executor() as table.executor:
            np.testing.assert_array_equal(got.tags(KEY)[row], table.tags(KEY)[0])


@pytest.mark.parametrize("column", COLUMNS)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(values=st.lists(VALUES, min_size=4, max_size=8))
def test_each_value_is_read_as_in_a_file_of_its_row(tmp_path_factory, column, values):
    batch = [{"id": 1, "x": value} for value in values]
    assert_read_as_files(model_of([column]), batch, tmp_path_factory.getbasetemp() / "row.tsv")


@pytest.mark.parametrize(
    ("kind", "reading", "same", "turned"),
    [
        ("date", "mdy", "02/13/2024", "13/02/2024"),
        ("number", "comma", "3,5", "3.5"),
        ("number", None, "3.5", "3,5"),
    ],
)
def test_a_value_in_the_opposite_notation_is_refused(kind, reading, same, turned):
    model = model_of([Column("x", kind, notation=Notation(reading, binding=True))])
    errors = RecordReader(model).read([{"id": 1, "x": x} for x in (same, turned)]).errors
    assert errors[0] is None and "the other way round" in errors[1]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    ids=st.lists(st.tuples(IDS, IDS), min_size=1, max_size=4),
    names=st.sampled_from([("id",), ("id", "month")]),
    exact=st.booleans(),
)
def test_each_id_gets_the_tag_of_a_file_of_its_row(tmp_path_factory, ids, names, exact):
    batch = [{"id": one, "month": other, "amount": 1} for one, other in ids]
    model = model_of([AMOUNT], names, exact)
    assert_read_as_files(model, batch, tmp_path_factory.getbasetemp() / "row.tsv")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.text("0017aNAe.-_/@", max_size=5), min_size=1, max_size=2), st.booleans())
def test_the_quick_key_of_a_plain_id_is_the_key_of_a_column(parts, exact):
    assert plain_key(parts, exact) in (None, id_keys([pl.Series([it]) for it in parts], exact)[0])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.datetimes(), min_size=10), st.sampled_from(["", "Z", "+08:00", "-03:30"]))
def test_the_quick_reading_of_an_iso_date_is_that_of_a_column(moments, zone):
    texts = [spelled for it in moments for spelled in (it.isoformat() + zone, str(it.date()))]
    days = read_dates(pl.Series(texts))["mdy"].to_list()
    assert [iso_days(text) for text in texts] == pytest.approx(days, rel=1e-15)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": " "}, "The ID is blank"),
        ({"id": 1e17}, "lost its digits"),
        ({"id": [1]}, "'id' holds a list"),
        ({"id": ...}, "no column 'id'"),
        ({"amount": ...}, "no column 'amount'"),
        ({"amount": "many"}, "In column 'amount', 'many' is not a number."),
        ({"amount": {"a": 1}}, "'amount' holds a list or a record"),
        ({"amount": 10**5000}, "'amount' holds a number past 1e+100"),
        ({"amount": float("inf")}, "past 1e+100"),
        ({"GRADE": "\ud800"}, "broken Unicode"),
        ({"GRADE": "a" * 1001}, "over 1,000 characters"),
        ({"grade": "a"}, "2 columns are named"),
    ],
    ids=range(12),
)
def test_a_bad_record_names_its_cause_and_spoils_no_other(change, cause):
    good = {"GRADE": "B", "id": "A1", "amount": 2.5, "ignored": [{}]}
    bad = {name: value for name, value in (good | change).items() if value is not ...}
    got = RecordReader(model_of([AMOUNT, GRADE])).read([good, bad, good])
    assert cause in got.errors[1]
    assert got.errors[::2] == [None, None]
    np.testing.assert_array_equal(got.cells, [[2.5, 1], [np.nan, np.nan], [2.5, 1]])
    assert got.ids == [("A1",), (bad.get("id"),), ("A1",)]


def test_values_past_what_is_remembered_are_still_read(monkeypatch):
    monkeypatch.setattr(records, "_REMEMBERED", 4)
    reader = RecordReader(model_of([AMOUNT]))
    for amounts in ([1, 2, 3], [3, 4, 5], range(10), []):
        got = reader.read([{"id": 1, "amount": f"${amount}"} for amount in amounts])
        assert got.cells[:, 0].tolist() == list(amounts)
        assert len(got.tags(KEY)) == len(amounts)


def test_a_table_of_records_keeps_every_row():
    reader = RecordReader(model_of([AMOUNT]))
    batch = [{"id": 7, "amount": 1}, {"id": "007", "amount": 2}, {"id": 7, "amount": 1}]
    with open_executor() as executor:
        read = reader.read(batch)
        table = reader.table(read.ids, read.cells, executor)
        np.testing.assert_array_equal(table.tags(KEY), reader.read(batch).tags(KEY))
        rows = Rows.all_of(table)
        frame = rows.frame(pl.DataFrame({"part": rows.project(model_of([AMOUNT]))[0][:, 0]}))
        assert frame.rows() == [("7", 1), ("007", 2), ("7", 1)]
