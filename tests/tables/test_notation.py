"""A cell means the same in scoring as in training, or is refused by name."""

from dataclasses import replace

import msgspec
import pandas as pd
import polars as pl
import pytest
from reading import lines, read, values

from fedlda.calling import sources_of
from fedlda.errors import InputError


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
