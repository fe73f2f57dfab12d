"""The short forms of scripts/tools/soak.py and scripts/tools/soak_live.py."""

import pytest

import soak
import soak_live
import soak_relay


@pytest.mark.nodes
@pytest.mark.timeout(900)
def test_jobs_end_done_and_name_nobody_whatever_goes_wrong(tmp_path):
    counts = soak.soak(tmp_path, jobs=2, seed=1)
    logs = "\n".join(f"{log}\n{log.read_text()}" for log in tmp_path.glob("job*/*.log"))
    assert (counts[soak.DONE], counts[soak.AUDITED], counts[soak.NAMED]) == (2, 2, 0), logs
    assert not counts[soak.GAVE_UP], logs
    for trouble in ("agents killed", "Kubo nodes restarted", soak_relay.STALE, soak_relay.DROPPED):
        assert counts[trouble]


@pytest.mark.nodes
@pytest.mark.timeout(900)
def test_live_answers_and_counts_are_right_whatever_goes_wrong(tmp_path):
    counts = soak_live.soak(tmp_path, rounds=1, seed=1)
    logs = "\n".join(log.read_text() for log in tmp_path.glob("member*/service.log"))
    assert not any(counts[fault] for fault in soak_live.FAULTS), f"{counts}\n{logs}"
    assert counts[soak_live.ANSWERS] > 300 and counts[soak_live.CERTIFIED] >= 3
