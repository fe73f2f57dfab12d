"""A model of format 1, as one of today's."""

from pathlib import Path

from fedlda.encoding.model import Model
from fedlda.files import read_json


def read_model(path: Path) -> Model:
    return read_json(path, Model)
