"""Tables to test on, and the independent answers to compare with."""

import json
import time

import numpy as np
import pandas as pd
from click.testing import CliRunner
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import fedlda
from fedlda.cli import fedlda as commands


def people(rows=400, columns=12, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(rows) % classes)
    traits = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, columns))
    shifts = rng.normal(size=(classes, columns))[labels]
    return rng.normal(size=(rows, columns)) + 0.5 * (traits + shifts), labels


def split(values, labels, widths=None, seed=0, strangers=7):
    """One shuffled frame for each party, each with some rows that no other party has."""
    rng = np.random.default_rng(seed)
    widths = widths or [len(part) for part in np.array_split(np.arange(values.shape[1]), 3)]
    frames = []
    for seat, (start, width) in enumerate(zip(np.cumsum([0, *widths]), widths, strict=False)):
        own = np.vstack([values, rng.normal(size=(strangers, values.shape[1]))])
        frame = pd.DataFrame({f"x{j}": own[:, j] for j in range(start, start + width)})
        ids = [f"p{i}" for i in range(len(values))] + [f"s{seat}-{i}" for i in range(strangers)]
        frame.insert(0, "id", ids)
        if seat == 0:
            frame["y"] = [*labels, *[labels[0]] * strangers]
        frames.append(frame.iloc[rng.permutation(len(frame))].reset_index(drop=True))
    return frames


def fit(frames, **settings):
    return fedlda.run(*frames, id="id", label="y", **settings)


def in_people_order(frame, rows, columns=r"^ld\d+$"):
    return (
        frame.set_index("id").loc[[f"p{i}" for i in range(rows)]].filter(regex=columns).to_numpy()
    )


def pooled(values, labels):
    return LinearDiscriminantAnalysis().fit_transform(values, labels)


def scatters(values, labels):
    centred = values - values.mean(axis=0)
    means = np.array([centred[labels == c].mean(axis=0) for c in np.unique(labels)])
    fitted = means[np.unique(labels, return_inverse=True)[1]]
    return (centred - fitted).T @ (centred - fitted), fitted.T @ fitted


def eigenvalues_of(reduced, labels):
    within, between = scatters(reduced, labels)
    return np.diag(between) / np.diag(within)


def assert_same_up_to_sign(ours, expected, tolerance=1e-6):
    assert ours.shape == expected.shape
    gap = np.abs(ours - expected * np.sign(np.sum(ours * expected, axis=0))).max(axis=0)
    assert np.all(gap < tolerance * expected.std(axis=0)), gap


def write_csvs(folder, frames, names=("bank", "shop", "telco")):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names, frames, strict=False):
        frame.to_csv(folder / f"{name}.csv", index=False)
    return [folder / f"{name}.csv" for name in names[: len(frames)]]


def cli(*arguments, status=0, env=None):
    result = CliRunner().invoke(
        commands, list(map(str, arguments)), env=env, catch_exceptions=False
    )
    assert result.exit_code == status, result.output
    return result


def run_cli(files, out, *options, status=0):
    return cli("run", *files, "--id", "id", "--label", "y", "--out", out, *options, status=status)


def until(condition):
    give_up = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < give_up
        time.sleep(0.02)
    return value


def read_json(path):
    return json.loads(path.read_text())
