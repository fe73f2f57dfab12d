"""A participant accepts each member in one role only."""

import pytest

from fedlda.agents.consent import Consent, Trust
from fedlda.errors import InputError
from fedlda.jobs.job import Job
from fedlda.jobs.terms import Terms
from helpers import cli

AUDITED = Trust(coordinators=("bureau", "spare"), auditors=("firm",), participants=("telco",))
UNAUDITED = Trust(coordinators=("bureau",), participants=("shop", "telco"))


def check(trust, participants, *checkers):
    """As the shop."""
    members = ("bank", "shop", *participants, *checkers)
    Consent(trust).check(Job(1, "", 1, members, 2 + len(participants), Terms(epsilon=4)), 1)


def test_members_in_their_own_roles_are_accepted():
    check(AUDITED, ["telco"], "bureau", "firm")
    check(AUDITED, [], "spare", "firm")
    check(UNAUDITED, ["telco"], "bureau")


@pytest.mark.parametrize(
    ("trust", "participants", "checkers", "said"),
    [
        (AUDITED, [], ["telco", "firm"], "coordinator telco, whom you have not trusted"),
        (AUDITED, [], ["bureau", "telco"], "auditor telco, whom"),
        (AUDITED, ["spare"], ["bureau", "firm"], "participant 2 spare, whom"),
        (AUDITED, [], ["firm", "bureau"], "coordinator firm and auditor bureau, whom"),
        (AUDITED, ["telco"], ["bureau"], "has no auditor"),
        (UNAUDITED, [], ["bureau", "firm"], "auditor firm, whom"),
    ],
)
def test_the_initiator_cannot_change_a_role(trust, participants, checkers, said):
    with pytest.raises(InputError, match=said):
        check(trust, participants, *checkers)


def test_a_command_line_without_roles_is_told_how_to_upgrade(tmp_path):
    (file := tmp_path / "file").touch()
    places = ["--rpc", "unused", "--ipfs", "unused", "--contract", "unused", "--key", file]
    old = ["participant", 1, file, "--id", "id", "--trust", "0x" + "22" * 20, "--out", tmp_path]
    assert "from --trust to --coordinator" in cli(*old, *places, status=2).stderr
