"""A job's proven sums, made straight from a table, and the coordinator's solution of them."""

import numpy as np

from fedlda.crypto.keys import commit
from fedlda.jobs.terms import Terms
from fedlda.maths.lda import Standardising
from fedlda.protocol import solve
from fedlda.protocol.shapes import Shape, Shapes
from fedlda.protocol.unmask import Scatter


def white(values):
    return np.linalg.qr(values - values.mean(axis=0))[0]


def whitened_apart(values, rows):
    """The first rows, in columns of length 1; and the rest in the same axes, with variance 1."""
    centred = values - values[:rows].mean(axis=0)
    trained, triangle = np.linalg.qr(centred[:rows])
    return trained, centred[rows:] @ np.linalg.inv(triangle) * np.sqrt(rows)


def scatter_of(blocks, labels, folds=None):
    table, marks, cut = np.hstack(blocks), np.eye(labels.max() + 1)[labels], []
    for block in (block for block in blocks if block.size):
        count = folds or np.clip(len(block) // max(32, 4 * block.shape[1]), 1, 512)
        cut.append(np.array([one.T @ one for one in np.array_split(block, count)]))
    standardising = Standardising(np.eye(table.shape[1]), table.shape[1])
    return Scatter(table.T @ table, marks.T @ table, np.bincount(labels), cut, standardising, b"")


def solved(scatter, widths, seed=0, coverage=None, **terms):
    stated = [Shape(width, width, width, len(scatter.counts)) for width in widths]
    shapes = Shapes(Terms(**{"epsilon": 4} | terms), int(scatter.counts.sum()), stated)
    return solve.solve(shapes, scatter, coverage or [1.0] * len(widths), commit("trial", seed))
