"""The short form of scripts/soak.py."""

import pytest

import soak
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
