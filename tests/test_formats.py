"""What users stored in each released format still opens."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import fedlda
import nodes
from fedlda.agents.folder import Journal
from fedlda.audit.certificate import chain_problems, signature_problems
from fedlda.crypto import cid
from fedlda.files import read_json as read_document
from fedlda.jobs.terms import Terms, decode_terms, encode_method
from fedlda.ledger.accounts import new_account
from fedlda.store import blocks
from fedlda.store.kubo import KuboStore
from fedlda.tasks.formats import read_certificate
from helpers import cli, read_json, until
from stored import StoredBench

STORED = sorted((Path(__file__).parent / "formats").iterdir())


@pytest.mark.parametrize("stored", STORED, ids=lambda path: path.name)
def test_a_stored_run_audits_and_scores(stored, tmp_path):
    run = stored / "run"
    assert "The full audit passed" in cli("audit", run).stdout
    cli(
        "transform", run, stored / "bank.csv", stored / "shop.csv", "--out", tmp_path / "scores.csv"
    )
    scores, expected = (pd.read_csv(at / "scores.csv") for at in (tmp_path, stored))
    pd.testing.assert_frame_equal(scores.iloc[:, : expected.shape[1]], expected)
    assert scores["unusual"].isna().mean() > 0.9
    assert fedlda.load(run).summary.eigenvalues == read_json(run / "summary.json")["eigenvalues"]
    assert len(read_document(run / "members/shop/journal.json", Journal).posts) == 6


@pytest.mark.parametrize(
    ("old", "new", "cause"), [('"version": 1', '"version": 4', "Upgrade"), ("[", "", "damaged")]
)
def test_a_newer_or_damaged_model_is_refused(tmp_path, old, new, cause):
    model = shutil.copytree(STORED[0] / "run/members/shop", tmp_path / "shop") / "model.json"
    model.write_text(model.read_text().replace(old, new))
    arguments = "transform", model.parent, STORED[0] / "shop.csv", "--out", tmp_path / "part.csv"
    assert cause in cli(*arguments, status=2).stderr


def test_a_job_of_format_1_opens_on_a_live_chain(swarm, stack, tmp_path):
    """The stored transactions are sent to Anvil, and the stored blocks to Kubo."""
    run = shutil.copytree(STORED[0] / "run", tmp_path / "run")
    secret_file = run / "members/auditor/secret.json"
    secret, index = read_json(secret_file), read_json(run / "run.json")
    free = "--hardfork", "berlin", "--gas-price", "0", "--chain-id", str(secret["chain_id"])
    url = stack.enter_context(nodes.chain("anvil", *free))
    mined = []
    for block in read_json(run / "chain/record.json")["blocks"]:
        sent = nodes.rpc(url, "eth_sendRawTransaction", block["transaction"])
        mined.append(until(partial(nodes.rpc, url, "eth_getTransactionReceipt", sent)))
    secret_file.write_text(json.dumps(secret | {"origin": mined[1]["blockHash"]}))
    for path in (run / "store").iterdir():
        kind = cid.RAW if path.name.startswith("bafk") else cid.DAG_CBOR
        blocks.put(KuboStore(swarm[0]), kind, path.read_bytes())

    env = {"FEDLDA_RPC": url, "FEDLDA_IPFS": swarm[0], "FEDLDA_CONTRACT": index["contract"]}
    assert "Job 1 is Done" in cli("status", 1, env=env).stdout
    said = cli("audit", 1, "--auditor", secret_file.parent, env=env).stdout
    assert "ok    projection" in said and "The full audit passed" in said
    env |= {"FEDLDA_KEY": str(tmp_path / "key"), "FEDLDA_PASSWORD": "x"}
    (tmp_path / "key").write_text(json.dumps(new_account().encrypt("x", iterations=2)))
    members = "--participant", index["addresses"][1], "--coordinator", index["addresses"][2]
    assert "`fedlda deploy` again" in cli("create", *members, env=env, status=2).stderr
    assert "format 1" in cli("coordinator", 1, "--out", tmp_path / "out", env=env, status=2).stderr


def test_a_new_job_never_loads_an_older_format(tmp_path):
    program = "import sys, fedlda.cli; fedlda.cli.fedlda(['demo'], standalone_mode=False); "
    program += "assert not {'fedlda.format1', 'fedlda.format2'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True)


@pytest.mark.parametrize(
    "method",
    [b"", b"[]", b'{"version":4}', b'{"version":3,"new":1}', b'{"version":3,"label_sets":1}'],
)
def test_terms_that_this_release_does_not_know_are_not_guessed_at(method):
    assert decode_terms(60, 0, method) is None
    terms = Terms(min_eigenvalue=1e-30, shrinkage="auto", timeout=60)
    assert decode_terms(60, 0, encode_method(terms)) == terms


@pytest.mark.parametrize("stored", STORED[1:], ids=lambda path: path.name)
def test_a_stored_certificate_verifies(stored):
    file = stored / "certificate.json"
    auditor = read_json(file)["members"]["auditor"]
    assert "Verdict: pass" in cli("verify", file, "--auditor", auditor).stdout


@pytest.mark.parametrize("version", [2, 3])
def test_stored_jobs_audit_in_full_and_their_certificates_match_the_chain(stack, tmp_path, version):
    stored = StoredBench(stack, tmp_path, version)
    for number in (1, 2, 3):
        audit = stored.at(number).audit()
        certificate = read_certificate(stored.out(4) / "certificate.json")
        assert audit.ok and audit.scope == "full"
        assert {check.name for check in certificate.checks} <= {c.name for c in audit.checks}
        assert not signature_problems(certificate) + chain_problems(certificate, stored.history)
        assert chain_problems(certificate, stored.ledger.history(number % 3 + 1))


def test_a_broken_feed_stops_a_run_of_format_2_too():
    stored = STORED[1]
    bank, shop = (pd.read_csv(stored / f"{name}.csv") for name in ("bank", "shop"))
    with pytest.raises(fedlda.InputError, match=r"shop has collapsed.*against 83%"):
        fedlda.load(stored / "run").transform(bank, shop[:30])


def test_stored_models_of_format_3_score_as_they_did(stack, tmp_path):
    stored = StoredBench(stack, tmp_path, 3)
    before, stored.reasons = pd.read_parquet(stored.at(2).out(0) / "reduced.parquet"), 2
    stored.at(1).scoring().play()
    after = pd.read_parquet(stored.out(0) / "reduced.parquet")
    pd.testing.assert_frame_equal(after.drop(columns="job"), before.drop(columns="job"))
    assert len(after) == 157 and stored.number == 4


def test_a_stored_run_of_format_2_needs_its_signature(tmp_path):
    run = shutil.copytree(STORED[1] / "run", tmp_path / "run")
    index = read_json(run / "run.json")
    (run / "run.json").write_text(json.dumps(index | {"summary_signature": ""}))
    assert "its signature" in cli("audit", run, status=1).stdout


def test_new_jobs_share_the_old_contract_and_nobody_joins_an_old_one(stack, tmp_path):
    stored = StoredBench(stack, tmp_path, 2)
    with pytest.raises(fedlda.InputError, match="is of format 2"):
        stored.at(1).act(3)
    first, second = (stored.again().history.job for _ in range(2))
    assert first.version == 3 and len(first.terms.nonce) == 32
    assert first.terms.nonce != second.terms.nonce
    stored.play()
    assert stored.audit().ok
