"""Containers, folders, lines that are not rows, and bytes of any kind."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma
import random
import subprocess
import sys
import uuid
import zipfile
from contextlib import suppress

import numpy as np
import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import IDS, LABELLED, content, lines, read, values

import fedlda
from fedlda import InputError
from fedlda.tables import containers
from fedlda.tables.delimited import read_delimited
from fedlda.tables.options import Options
from fedlda.tables.partition import ids_of
from fedlda.tables.sources import name_of
from helpers import people, run_cli, split, write_csvs

HEADER = "id,y,shop,x"
ROWS = [f"{100 + i},{i % 2},{'ab'[i % 3 > 0]},{i}.5" for i in range(300)]
TEXT = lines(HEADER, ROWS).encode()


def zipped(**files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def as_parquet(frame):
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def as_workbook(rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, cell in cells.items():
        book.active[place] = cell
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


FRAME = pl.read_csv(TEXT)
CONTAINERS = {
    "t.csv.gz": gzip.compress(TEXT),
    "t.csv.bz2": bz2.compress(TEXT),
    "t.csv.xz": lzma.compress(TEXT),
    "t.zip": zipped(**{"in/t.csv": TEXT, "__MACOSX/in/._t.csv": b"x"}),
    "t.xls": TEXT.replace(b",", b"\t"),
    "t.txt": TEXT.replace(b",", b"\x01"),
    "t.bin": as_parquet(FRAME),
    "t.parquet.gz": gzip.compress(as_parquet(FRAME)),
    "t.csv": as_workbook([FRAME.columns, *FRAME.rows()]),
}


@pytest.fixture
def clean(saved):
    return content(read(saved(TEXT, "clean.csv"), LABELLED))


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, data in files.items():
            path = tmp_path / "run=1/t" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(as_parquet(data) if isinstance(data, pl.DataFrame) else data)
        return tmp_path / "run=1/t"

    return make


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_file_is_known_by_its_content(saved, clean, name):
    path = saved(CONTAINERS[name], name)
    assert (name_of(path), content(read(path, LABELLED))) == ("t", clean)


@pytest.mark.parametrize(("mark", "given"), [("^", "^"), ("¦", "¦"), (" ", " "), ("\x02", "\\002")])
def test_another_separator(saved, clean, mark, given):
    path = saved(TEXT.decode().replace(",", mark))
    with pytest.raises(InputError, match="`separator`"):
        read(path)
    assert content(read(path, LABELLED, separator=given)) == clean


def test_text_that_starts_as_compressed_data_does(saved):
    assert values(read(saved("x\x01id\n5\x011\n"))) == [5]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n<html><body><table><tr><td>id</td>", "HTML.*\n.*save it as"),
        (b'<?xml version="1.0"?><Workbook>', "XML"),
        (b'[{"id": 1}]', "JSON"),
        (TEXT.removeprefix(HEADER.encode()), "was the header left out"),
        (gzip.compress(TEXT)[:-20], "cut short"),
        (zipped(a=TEXT, b=TEXT), "2 files"),
    ],
    ids=range(6),
)
def test_what_is_not_read_is_named(saved, data, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(data, "t.xls"))


def test_unpacking_has_a_limit(saved, monkeypatch):
    monkeypatch.setattr(containers, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="the limit"):
        read(saved(gzip.compress(TEXT)))


def test_unpacking_past_a_cap_on_memory_is_a_message(saved):
    program = """
import resource, sys
from fedlda import InputError
from fedlda.tables import containers, options
data = open(sys.argv[1], "rb").read()
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (64 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    containers.read_sheet(data, options.Options(("id",)))
except InputError as error:
    print(error)
"""
    path = saved(gzip.compress(bytes(1 << 20)) * 5000)
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert "more than memory holds" in done.stdout, done.stderr


@pytest.mark.parametrize("step", [7, 1 << 20])
@pytest.mark.parametrize("kind", [gzip, bz2, lzma])
def test_several_streams_are_read_whole_or_refused(saved, clean, monkeypatch, kind, step):
    monkeypatch.setattr(containers, "_STEP", step)
    cut = TEXT.index(b"\n", 999) + 1
    empty, first, second = map(kind.compress, (b"", TEXT[:cut], TEXT[cut:]))
    for whole in (empty + first + second, first + bytes(12) + second + bytes(512)):
        assert content(read(saved(whole), LABELLED)) == clean
    for rest in (b"?" + second[1:], b"junk" + second, second[:3], second[:-9]):
        with pytest.raises(InputError, match="damaged or cut short"):
            read(saved(first + rest))


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
def test_a_pipe(name):
    command = [sys.executable, "-m", "fedlda", "check", name, "--id", "id"]
    assert b"300 rows" in subprocess.run(command, input=TEXT, capture_output=True).stdout


def test_the_latest_rows_of_a_pipe_are_held_out(tmp_path):
    bank, *others = write_csvs(tmp_path, split(*people()))
    command = [sys.executable, "-m", "fedlda", "run", "-", *others, "--id", "id", "--label", "y"]
    command += ["--holdout", "0.2", "--holdout-by", "x0", "--out", tmp_path / "piped"]
    done = subprocess.run(command, input=bank.read_bytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    run_cli([bank, *others], tmp_path / "named", "--holdout", "0.2", "--holdout-by", "x0")
    piped, named = (pl.read_csv(tmp_path / it / "reduced.csv")["ld1"] for it in ("piped", "named"))
    np.testing.assert_allclose(piped, named, atol=1e-6)


def test_a_folder_of_text_parts(folder, clean):
    parts = {
        "part-0.csv": lines(HEADER, ROWS[:100]).encode(),
        "part-1.csv.gz": gzip.compress(lines(HEADER, ROWS[100:]).encode()),
        "part-2.csv": b"",
        "_SUCCESS": b"",
        ".part-0.csv.crc": b"x",
        "README.txt": b"Hello",
    }
    table = read(folder(parts), LABELLED)
    assert (content(table), table.typed) == (clean, False)
    assert table.notices == ["Not read: 1 other file, such as 'README.txt'."]
    with pytest.raises(InputError, match=r"part-3\.csv: Its columns differ"):
        read(folder({"part-3.csv": b"id,y,x,shop\n1,0,2,a\n"}), LABELLED)
    with pytest.raises(InputError, match="key=value"):
        read(folder({"day=1/part-0.csv": TEXT}))


def test_hive_parts_and_partitions(folder):
    parts = {
        "y=007/k%20ey=a%2Fb/000000_0": pl.DataFrame({"id": [1, 2]}),
        "y=7.5/k%20ey=__HIVE_DEFAULT_PARTITION__/0.parquet": pl.DataFrame({"id": [3]}),
        "y=8/k%20ey=a%2Fb/0.parquet": pl.DataFrame({"id": [4], "y": [8]}),
    }
    columns, _, labels, cells = content(read(folder(parts), LABELLED))
    assert columns == [("k ey", "category", ("", "a/b"))]
    assert (labels, cells) == (["007", "007", "7.5", "8"], [[1], [1], [0], [1]])


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/a", "Hudi"),
        ("metadata/1.metadata.json", "Iceberg"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused(folder, log, kind):
    root = folder({"data/day=1/a.parquet": FRAME, log: b"{}"})
    for path in (root, root.parent, root / "data/day=1"):
        with pytest.raises(InputError, match=kind):
            read(path)


def test_parts_of_different_types(folder):
    first = pl.DataFrame({"id": [2**60 + 1, 2**60 + 2], "y": [True, False], "on": [True, False]})
    second = pl.DataFrame({"id": [3.0, 4.0, 5.0], "y": [0, 1, 1], "on": [0, 1, 1]})
    table = read(folder({"a.parquet": first, "b.parquet": second}), LABELLED)
    ids = pl.concat(ids_of(part, np.arange(len(part.keys))) for part in table.partitions)
    assert ids[:, 0].to_list() == [str(2**60 + 1), str(2**60 + 2), "3", "4", "5"]
    assert (table.classes, table.labels.tolist()) == (["0", "1"], [1, 0, 0, 1, 1])
    assert values(table) == [1, 0, 0, 1, 1]


def test_timestamps_of_spark_and_of_any_zone(tmp_path):
    times = [dt.datetime(9999, 12, 31), dt.datetime(1, 1, 1), dt.datetime(1970, 1, 2, 6)]
    expected = [2_932_896, -719_162, 1.25]
    path = tmp_path / "t.parquet"
    table = pa.table({"id": [1, 2, 3], "t": times})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert values(read(path)) == expected
    zoned = pa.array([0, 86_400_000], pa.timestamp("ms", "+05:30"))
    pq.write_table(pa.table({"id": zoned, "t": zoned}), path)
    assert values(read(path)) == [0, 1]


def test_uuids_match_their_text(tmp_path):
    ids = [uuid.UUID(int=random.Random(i).getrandbits(128)) for i in range(3)]
    stored = pa.array([one.bytes for one in ids], pa.uuid())
    pq.write_table(pa.table({"id": stored}), tmp_path / "t.parquet")
    table = read(tmp_path / "t.parquet")
    assert content(table)[1] == table.partitions[0].ids[:, 0].to_list() == list(map(str, ids))


def test_a_date_with_no_spelling_as_an_id(saved):
    frame = pl.DataFrame({"id": pl.Series([1, 2**31 - 1]).cast(pl.Date)})
    with pytest.raises(InputError, match="outside the years"):
        read(saved(as_parquet(frame), "t.parquet"))


@pytest.mark.parametrize(
    ("rows", "notice"),
    [
        (
            [*ROWS[:250], HEADER, *ROWS[250:], "\ufeff" + HEADER],
            "2 repeated headers, first on line",
        ),
        ([*ROWS, "Grand Total,150,,45000"], "1 total, on line 302"),
        ([*ROWS[:9], "小计,4,,40.5", *ROWS[9:]], "1 total, on line 11"),
        ([*ROWS, "Yhteensä,150,,45000"], "1 total"),
        ([*ROWS, "300,150,Total,45000"], "1 total"),
        ([*ROWS, "", "(300 rows affected)"], "1 note, on line 303"),
    ],
    ids=range(6),
)
def test_lines_that_are_not_rows(saved, clean, rows, notice):
    table = read(saved(lines(HEADER, rows)), LABELLED)
    assert content(table) == clean and notice in table.notices[0]


def test_customers_with_odd_names_are_rows(saved):
    assert read(saved("id,x,z\nShell,1,1\nTotal,2,2\nid,3,3\nBP plc,4,4\n")).sizes == [4]
    assert read(saved("id,x,z\n1,1,a\n2,2,a\n3,3,a\n4,6,Average\n")).sizes == [4]
    assert read(saved(lines(HEADER, [*ROWS, "admin,0,a,1"]))).sizes == [301]


@pytest.mark.parametrize("last", [41, 140])
@pytest.mark.parametrize("options", [{}, {"drop": ("shop",)}])
def test_a_stray_quotation_mark_that_swallows_rows(saved, last, options):
    rows = [*ROWS[:40], '7,0,"big,1', *ROWS[41:last], '8,0,24",1', *ROWS[last + 1 :]]
    with pytest.raises(InputError, match=f"lines 42 to {last + 2}, which look like rows"):
        read(saved(lines(HEADER, rows)), **options)


def test_a_cell_may_span_lines_and_later_lines_are_counted(saved):
    rows = ['1,0,"1 High St, Leeds\nYorks, North, UK",5', "2,1,b,6", "3,1,b,oops"]
    with pytest.raises(InputError, match="'oops' on line 5"):
        read(saved(lines(HEADER, rows)))


def test_a_huge_cell(saved):
    assert values(read(saved(f"id,x,note\n1,5,{'a' * 200_000}\n2,6,b\n"))) == [5, 6]


def test_a_stray_cell_in_a_workbook(saved):
    rows = [("id", "x"), (1, 5)]
    with pytest.raises(InputError, match="XFD5000"):
        read(saved(as_workbook(rows, XFD5000="x"), "t.xlsx"))
    table = read(saved(as_workbook(rows, XFD2="x", XFD5000=None), "t.xlsx"))
    assert values(table) == [5] and len(table.notices) == 1


def test_too_many_columns_in_all_are_refused_before_any_job(tmp_path):
    frame = pl.DataFrame({"id": [1, 2], "y": [0, 1], **{f"x{j}": [0, 1] for j in range(1334)}})
    with pytest.raises(InputError, match="4,004 columns in all"):
        fedlda.run(frame, frame, frame, id="id", label="y", out=tmp_path / "job")
    assert not (tmp_path / "job").exists()


@settings(max_examples=100)
@given(st.lists(st.lists(st.text('a1,"\n é', max_size=4), min_size=4, max_size=4), min_size=1))
def test_cells_come_back_as_the_csv_module_wrote_them(rows):
    csv.writer(text := io.StringIO()).writerows([["id", "a", "b", "c"], *rows])
    options = Options(("id",), categorical=("a,b,c",))
    cells = read_delimited(text.getvalue().encode(), options).cells.collect().fill_null("")
    assert [[c.strip() for c in row] for row in cells.rows()] == [
        [c.strip() for c in row] for row in rows
    ]


TOKENS = [
    *(",", ",", "\n", "\n", ";", "\t", '"', "\r", " ", "\0", "'", "=", "-", ".", "%", "\ufeff"),
    *("id", "y", "1", "0", "007", "1,5", "1e999", "NA", "true", "Total", "3 kg", "٣", "万", "é"),
    *("Mar-19", "2024-01-31", "1/2/03", "99991231", "9:30", "2y 3m", "+8613800000000", "9" * 400),
]
CELLS = st.lists(st.sampled_from(TOKENS[8:]), max_size=2).map("".join)
FILES = st.one_of(
    st.binary(),
    st.lists(st.sampled_from(TOKENS)).map(lambda tokens: ("id,y,x\n" + "".join(tokens)).encode()),
    st.lists(st.tuples(CELLS, CELLS, CELLS).map("\t".join)).map(
        lambda rows: lines("id\ty\tx", rows).encode()
    ),
)


@settings(max_examples=300)
@given(FILES, st.sampled_from([IDS, LABELLED]))
def test_any_bytes_give_a_table_or_an_input_error(tmp_path_factory, data, options):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(data)
    with suppress(InputError):
        table = read(path, options)
        assert np.vstack(table.cells).shape == (len(table.usable), len(table.columns))
        assert not np.isinf(np.vstack(table.cells)).any()


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_damaged_file_gives_a_table_or_an_input_error(saved, name):
    rng = random.Random(name)
    for _ in range(15):
        data = bytearray(CONTAINERS[name])
        data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(InputError):
            assert sum(read(saved(bytes(data), name), LABELLED).sizes) <= 302
