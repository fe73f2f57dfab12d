"""Unmatched rows, a hold-out, curves and noise together, on a Dask cluster against threads."""

import numpy as np
import pytest
from distributed import LocalCluster

from helpers import cli, fit, people, split

ROWS = 6000


@pytest.fixture
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(**settings, **quiet, worker_dashboard_address="127.0.0.1:0") as local:
        yield local


def test_a_lenders_job_is_the_same_on_a_cluster(cluster, fixed_secrets, tmp_path):
    frames = split(*people(ROWS, classes=2))
    frames[1].loc[::20, "x4"] = np.nan
    folders = [tmp_path / name for name in ("bank", "shop", "telco")]
    for folder, frame, share in zip(folders, frames, (1, 0.6, 0.5), strict=True):
        folder.mkdir()
        known = frame[: int(share * len(frame))]
        for start in range(0, len(known), 1300):
            known[start : start + 1300].to_parquet(folder / f"{start:06}.parquet")
    terms = {"keep_unmatched": True, "holdout": 0.25, "curves": True, "epsilon": 4}
    threads = fit(folders, **terms)
    dask = fit(folders, **terms, scheduler=cluster.scheduler_address, out=tmp_path / "out")

    assert len(dask.reduced) == len(frames[0]) and dask.summary.privacy.noise_share > 0
    assert dask.reduced.drop("ld1").equals(threads.reduced.drop("ld1"))
    assert np.allclose(dask.reduced["ld1"], threads.reduced["ld1"], atol=1e-5)
    assert dask.feature_names_ == threads.feature_names_
    assert "shop:x4 = (blank)" in dask.feature_names_
    ours, theirs = dask.summary.quality, threads.summary.quality
    assert ours.pooled == pytest.approx(theirs.pooled, abs=1e-4)
    assert ours.alone == pytest.approx(theirs.alone, abs=1e-4)
    cli("audit", tmp_path / "out")
