"""The service's configuration, quotas and kept table, without a chain."""

import os
import re
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import fields, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedlda.agents.consent import Consent, Trust
from fedlda.compute import open_executor
from fedlda.errors import InputError, Reason, Refusal
from fedlda.jobs.job import Job
from fedlda.jobs.needs import describe_needs
from fedlda.jobs.terms import Terms
from fedlda.service import shelf as shelves
from fedlda.service.book import BOOK, BrokenBook, open_book
from fedlda.service.config import Limits, _Allow, _Written, read_config
from fedlda.service.log import cause_of
from fedlda.service.quotas import DAY, JobQuota
from fedlda.tables.options import FileOptions, Options
from fedlda.tasks.services import Services, stored_password
from nodes import ROOT

BANK, SHOP, BUREAU = "0x" + "11" * 20, "0x" + "22" * 20, "0x" + "33" * 20
UNROLED = f'out = "jobs"\ninitiators = ["{BANK}"]\ntrust = ["{SHOP}"]\n'
HEAD = f'{UNROLED}coordinators = ["{BUREAU}"]\n'
CONSENT = Consent(Trust(coordinators=(BUREAU,), participants=(SHOP,)))
TABLE = '[table]\nfile = "own.csv"\nid = ["id"]\n'


def config(folder, text):
    (folder / "fedlda.toml").write_text(text)
    return read_config(folder / "fedlda.toml")


def test_the_defaults_and_paths_beside_the_file(tmp_path):
    found = config(tmp_path, f"\ufeff{HEAD}{TABLE}curves = true\nmissing = [-1, 'x=?']\n")
    assert (found.out, found.table.file) == (tmp_path / "jobs", tmp_path / "own.csv")
    assert found.table.options == Options(("id",), curves=True, missing=("-1", "x=?"))
    assert found.consent == CONSENT and found.limits == Limits(2, 100_000, 1_000_000)
    assert found.roles == ("participant",)
    assert config(tmp_path, HEAD).roles == ("coordinator", "auditor")


def test_each_term_can_be_allowed(tmp_path):
    terms = {field.name for field in fields(Consent)} - {
        "trust",
        "reasons",
        "clear_labels",
        "quota",
    }
    for term in terms:
        value = {"epsilon": 8, "holdout": 0.25, "most_ids": 5, "components_per_year": 3}.get(
            term, True
        )
        found = config(tmp_path, f"{HEAD}{TABLE}[allow]\n{term} = {str(value).lower()}")
        assert found.consent == replace(CONSENT, **{term: value})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"{HEAD}initators = []", "unknown field 'initators'"),
        (f"{HEAD}{TABLE}[allow]\nepsilom = 8", "unknown field 'epsilom'"),
        (f"{HEAD}{TABLE}label = 'y'", "no file option 'label'"),
        (f"{HEAD}{TABLE}[allow]\nexact = 'false'", "'allow.exact'"),
        (f"{HEAD}{TABLE}[allow]\nepsilon = nan", "'epsilon' must be a number"),
        (f"{HEAD}{TABLE}[allow]\nscored_rows_per_day = -1", "scored_rows_per_day"),
        (f"{HEAD}{TABLE}decimal = 'dot'", "point or comma"),
        (f"{HEAD}[table]\nfile = 'own.csv'", "missing required field 'id'"),
        (f"{HEAD}roles = ['participant']", "needs one"),
        (f"{UNROLED}{TABLE}", "move the coordinator's address from 'trust' to 'coordinators'"),
        ('out = "jobs"\ninitiators = []', "initiators"),
        ('out = "jobs"\ninitiators = ["0x12"]', "40 hex digits"),
        ("out = jobs", "not TOML"),
        (f"{HEAD}jobs_at_once = {'9' * 5000}", "too long"),
        (f"{HEAD}trust = {'[' * 60_000}", "nests too deeply"),
        (HEAD.replace('"jobs"', r'"a\u0000b"'), "'out' holds a NUL"),
        (HEAD + TABLE.replace("own.csv", r"a\u0000b"), "'file' holds a NUL"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_wrong_configuration_names_its_cause(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        config(tmp_path, text)


@pytest.mark.parametrize(
    "number", ["0x" + "f" * 5000, "9" * 400, "[0x" + "f" * 5000 + "]"], ids=len
)
def test_a_huge_number_in_any_key_gives_no_traceback(tmp_path, number):
    places = {
        HEAD: ["jobs_at_once", "least_timeout", "poll_seconds", "unpin_after_days"],
        HEAD + TABLE: FileOptions.__annotations__,
        f"{HEAD}{TABLE}[allow]\n": _Allow.__struct_fields__,
    }
    for before, keys in places.items():
        for key in keys:
            with suppress(InputError):
                config(tmp_path, f"{before}{key} = {number}")


@pytest.mark.parametrize(
    ("terms", "keys"),
    [
        (Terms(), "exact most_ids"),
        (Terms(epsilon=8, holdout=0.2), "epsilon holdout most_ids components_per_year"),
        (
            Terms(keep_unmatched=True, accept_exposure=True),
            "exact keep_unmatched accept_exposure most_ids",
        ),
        (Terms(joint=True, scores=1), "joint open_days components_per_year"),
    ],
)
def test_a_refusal_lists_the_keys_that_the_job_needs(terms, keys):
    def listed(seat):
        return re.findall(r"'(\w+)'", describe_needs(job, seat, Reason.POLICY))

    job = Job(1, "", 2, ("bank", "shop", "telco", "coordinator"), 3, terms)
    assert listed(3) == ["initiators", "roles", "least_timeout"]
    assert listed(1) == [*listed(3), "coordinators", "auditors", "trust", *keys.split()]
    assert "'auditors' empty; 'trust' with telco;" in describe_needs(job, 1, Reason.POLICY)


def test_the_manual_names_every_key():
    page = (ROOT / "docs/service.md").read_text()
    keys = {*_Written.__struct_fields__, *_Allow.__struct_fields__} - {"table", "allow"}
    assert [key for key in keys if f"`{key}`" not in page] == []


def quota(book, number, now=0, initiator=BANK, scores=1):
    job = Job(1, "", number, (initiator, SHOP, "c"), 2, Terms(joint=True, scores=scores))
    return JobQuota(book, Limits(2, 100, 1000), job, lambda: now)


def fits(charge, *amount):
    with suppress(Refusal):
        charge(*amount)
        return True
    return False


@given(st.lists(st.tuples(st.integers(0, DAY // 2), st.integers(1, 70)), max_size=12))
def test_a_job_is_refused_just_when_its_day_would_pass_the_quota(tmp_path_factory, jobs):
    now, given_out = 0, []
    with open_book(tmp_path_factory.mktemp("book"), 1, "", SHOP) as book:
        for number, (wait, rows) in enumerate(jobs):
            now += wait
            used = sum(amount for time, amount in given_out if time > now - DAY)
            assert fits(quota(book, number, now).give_parts, rows) == (used + rows <= 100)
            given_out += [(now, rows)] if used + rows <= 100 else []


def test_quotas_hold_across_threads_and_restarts_and_are_each_initiators_own(tmp_path):
    with open_book(tmp_path, 1, "", SHOP) as book, ThreadPoolExecutor(8) as pool:
        passed = list(pool.map(lambda job: fits(quota(book, job).give_parts, 30), range(24)))
        with pytest.raises(InputError, match="Another service"), open_book(tmp_path, 1, "", SHOP):
            pass
    assert sum(passed) == 3
    with open_book(tmp_path, 1, "", SHOP) as book:
        assert [fits(quota(book, job).give_parts, 30) for job in range(24)] == passed
        assert [quota(book, 30).allow(50) for _ in range(2)] == [10, 10]
        assert not fits(quota(book, 31).allow, 1) and quota(book, 32, initiator="other").allow(1)
        quota(book, 30).settle(50, 4)
        assert quota(book, 33).allow(50) == 6
        assert quota(book, 34, DAY + 1).allow(100) == 94  # job 33 may still be running
        with pytest.raises(Refusal, match="1,001 of `asked_ids_per_day`") as refused:
            quota(book, 41).allow(1001)
        assert refused.value.reason is Reason.QUOTA
        days = [0, 10, 29, 31, 32]
        training = [fits(quota(book, 50 + day, day * DAY, scores=None).admit) for day in days]
        assert training == [True, True, False, True, False]
    with pytest.raises(InputError, match="folder of its own"), open_book(tmp_path, 1, "", BANK):
        pass


def test_a_database_of_version_2_opens_with_its_counts(tmp_path):
    with closing(sqlite3.connect(tmp_path / BOOK)) as database:
        database.executescript((ROOT / "tests/formats/2/service.sql").read_text())
    for _ in range(2):
        with open_book(tmp_path, 1, "", SHOP) as book:
            assert (book.seen(BANK), book.duties(), book.latest_model(BANK)) == (3, [3], 1)
            assert book.pinned(20, 20) == [(1, 5), (2, 15)] and book.last_nonce(BANK) == ""
            assert [fits(quota(book, 4).give_parts, rows) for rows in (41, 40)] == [False, True]
            assert [fits(quota(book, 4).allow, ids) for ids in (101, 100)] == [False, True]
            assert [fits(quota(book, job, scores=None).admit) for job in (5, 6)] == [True, False]
    with closing(sqlite3.connect(tmp_path / BOOK)) as database, database:
        database.execute("UPDATE owner SET version = version + 1")
    with pytest.raises(InputError, match="Upgrade fedlda"), open_book(tmp_path, 1, "", SHOP):
        pass


def test_damage_to_any_page_of_the_database_shows_at_the_start(tmp_path):
    with open_book(tmp_path, 1, "", SHOP) as book:
        quota(book, 1).allow(1)
    whole = (tmp_path / BOOK).read_bytes()
    for page in range(0, len(whole), 4096):
        (tmp_path / BOOK).write_bytes(whole[:page] + b"?" * 4096 + whole[page + 4096 :])
        with pytest.raises(BrokenBook, match="is damaged"), open_book(tmp_path, 1, "", SHOP):
            pass


@pytest.fixture
def shelf_for(stack, tmp_path, monkeypatch):
    monkeypatch.setattr(shelves, "_QUIET_SECONDS", 0.02)
    executor = stack.enter_context(open_executor())
    return lambda file: shelves.Shelf(file, executor, 2, tmp_path / "error.txt")


@pytest.mark.parametrize("named", ["parts", "parts/own.csv"])
def test_the_table_is_read_again_only_when_its_file_changes(tmp_path, shelf_for, named):
    (tmp_path / "parts").mkdir()
    file, options = tmp_path / "parts/own.csv", Options(("id",))
    file.write_text("id,x\na,1.5\nb,2.5\n")
    shelf = shelf_for(tmp_path / named)
    first, second = shelf.read(options), shelf.read(options)
    assert first.cells is second.cells
    second.cells = []
    assert shelf.read(options).cells is first.cells

    # The same size and the same time of modification, as `cp -p` can leave it.
    times = file.stat().st_atime_ns, file.stat().st_mtime_ns
    file.write_text("id,x\na,1.5\nb,7.5\n")
    os.utime(file, ns=times)
    assert shelf.read(options).cells[0].ravel().tolist() == [1.5, 7.5]
    assert first.cells[0].ravel().tolist() == [1.5, 2.5]


def test_a_file_that_changes_while_it_is_read_is_read_again(tmp_path, shelf_for, monkeypatch):
    file, read = tmp_path / "own.csv", shelves.read_table
    file.write_text("id,x\na,1.5\nb,2.5\n")

    def growing(*given):
        table = read(*given)
        monkeypatch.setattr(shelves, "read_table", read)
        file.write_text("id,x\na,1.5\nb,2.5\nc,3.5\n")
        return table

    monkeypatch.setattr(shelves, "read_table", growing)
    assert len(shelf_for(file).read(Options(("id",))).usable) == 3


def test_no_cell_and_no_unexpected_text_reaches_the_log(tmp_path, shelf_for):
    (tmp_path / "own.csv").write_text("alice,1.5\nbob,2.5\n")
    shelf = shelf_for(tmp_path / "own.csv")
    with pytest.raises(InputError) as raised, shelf.discreetly():
        shelf.read(Options(("id",)))
    assert "alice" not in str(raised.value) and "alice" in (tmp_path / "error.txt").read_text()
    with pytest.raises(KeyError) as unexpected:
        {}["alice"]
    assert cause_of(unexpected.value).startswith("KeyError at test_service_policy.py:")
    assert "alice" not in cause_of(unexpected.value)


def test_credentials_go_only_to_nodes_that_the_user_named(monkeypatch, tmp_path):
    monkeypatch.setenv("FEDLDA_RPC_AUTH", "Bearer chain")
    monkeypatch.setenv("FEDLDA_IPFS_AUTH", "Bearer store")
    named, unnamed = Services.with_credentials(rpc="r", ipfs="i"), Services.with_credentials()
    assert (named.authorization, named.ipfs_authorization) == ("Bearer chain", "Bearer store")
    assert unnamed == Services() and "Bearer" not in repr(named)
    (tmp_path / "password").write_text(" p w \n")
    monkeypatch.setenv("FEDLDA_PASSWORD_FILE", str(tmp_path / "password"))
    assert stored_password() == " p w "


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit():
    command = ["systemd-analyze", "verify", ROOT / "deploy/fedlda.service"]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0 and "fedlda.service" not in ended.stderr, ended.stderr


def test_the_unit_does_not_restart_on_a_wrong_configuration():
    unit = (ROOT / "deploy/fedlda.service").read_text()
    assert f"RestartPreventExitStatus={InputError.exit_status}\n" in unit
    assert "%d" not in unit  # systemd before 251 lacks it
