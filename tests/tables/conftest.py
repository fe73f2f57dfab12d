import pytest
from reading import read


@pytest.fixture
def saved(tmp_path):
    def save(data, name="t.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    """Reads cells as one column of a tab-separated file."""

    def read_column(cells, **options):
        lines = "".join(f"{i}\t{cell}\n" for i, cell in enumerate(cells))
        return read(saved(f"id\tx\n{lines}"), **options)

    return read_column
