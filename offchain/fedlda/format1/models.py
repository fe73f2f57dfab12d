"""A model of format 1, as one of today's. It has no digest, and keeps its version."""

from pathlib import Path
from typing import Any

import msgspec

from fedlda.encoding.model import Model
from fedlda.files import damaged, read_json


def read_model(path: Path) -> Model:
    stored = read_json(path, dict[str, Any])
    try:
        # The baseline had the same features as the model, with weights of its own beside theirs.
        if known := stored.get("classifier"):
            alone = [f | {"weights": f.get("weights_alone", [])} for f in stored["features"]]
            centroids = known["centroids_alone"]
            stored["baseline"] = {
                "features": alone,
                "priors": known["priors"],
                "centroids": centroids,
            }
        return msgspec.convert(stored, Model)
    except (msgspec.ValidationError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path, error) from None
