"""The store on real Kubo nodes."""

import time

import pytest

import nodes
from bench import BANK, COORDINATOR, SHOP, SOON, corrupt
from fedlda import InputError, ServiceError
from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason
from fedlda.store import blocks, kubo
from fedlda.store.kubo import KuboStore
from helpers import assert_same_up_to_sign, cli, people, pooled, run_cli, write_csvs
from test_faults import BROKEN


def pins(url):
    return set(nodes.ipfs(url, "pin/ls", type="recursive").json().get("Keys") or ())


def test_a_folders_blocks_get_the_same_cids_in_kubo(bench, swarm):
    job, store = bench(), KuboStore(swarm[0])
    job.play()
    for path in (job.folder / "store").iterdir():
        block = path.read_bytes()
        options = {"cid-codec": "raw" if path.name.startswith("bafk") else "dag-cbor"}
        assert store._client.block.put(str(path), opts=options)["Key"] == path.name, len(block)
    job.stores = [store]
    assert job.audit().ok


def test_run_on_one_shared_node(swarm, tmp_path, tables):
    address = f"/ip4/127.0.0.1/tcp/{swarm[0].rpartition(':')[2]}"
    run_cli(write_csvs(tmp_path, tables), tmp_path / "out", "--ipfs", address)
    assert not (tmp_path / "out/store").exists()
    nodes.ipfs(swarm[0], "repo/gc")
    cli("audit", tmp_path / "out")


def test_each_member_pins_what_it_sends_and_reads(bench, swarm):
    job = bench(stores=list(map(KuboStore, [*swarm, swarm[0], swarm[1]])))
    job.play()
    assert_same_up_to_sign(job.whole(400), pooled(*people()))
    posts = [post for post in job.history.posts.values() if post.cid]
    assert {cid.text(post.cid) for post in posts} <= pins(swarm[1])  # the auditor's node
    private = {
        cid.text(p.cid) for p in posts if p.phase.title in ("Tags", "Submit") and p.sender < 2
    }
    assert {cid.text(post.cid) for post in posts} - pins(swarm[2]) == private


@pytest.mark.parametrize("name", ["missing manifest", "missing block"])
def test_a_missing_payload_times_out_into_a_complaint(bench, swarm, monkeypatch, name):
    corrupt(monkeypatch, SHOP, *BROKEN[name][0])
    job = bench(stores=list(map(KuboStore, swarm)), timeout=12)
    ended = job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.accused) == (COORDINATOR, (SHOP,))
    assert complaint.reason is Reason.UNAVAILABLE and job.addresses[SHOP] in str(ended[BANK])


def test_a_payload_that_only_trickles_in_counts_as_missing(swarm, monkeypatch):
    store = KuboStore(swarm[0])

    def trickle(*_, **__):
        for fetched in range(1, 200):
            time.sleep(0.02)
            yield {"Progress": fetched}
        yield {"Pins": ["at last"]}

    monkeypatch.setattr(type(store._client.pin), "add", trickle)
    with pytest.raises(BadPayload, match="missing"):
        store.pin(cid.of(cid.RAW, b"slow"), blocks.Patience(block=5, payload=0.2))


def test_a_fetch_is_capped(swarm):
    store = KuboStore(swarm[0])
    name = blocks.put(store, cid.RAW, bytes(5000))
    assert len(store.get(name, 100, SOON)) == 101
    with pytest.raises(BadPayload, match="oversized"):
        blocks.fetch(store, name, 100, SOON)


def test_our_own_node_being_down_blames_nobody(monkeypatch):
    monkeypatch.setattr(kubo, "OUTAGE_SECONDS", 0)
    store = KuboStore(f"http://me:s3cr3t@127.0.0.1:{nodes.free_port()}")
    for use in (store.check, lambda: store.get(cid.of(cid.RAW, b""), 9, SOON)):
        with pytest.raises(ServiceError) as caught:
            use()
        assert "s3cr3t" not in str(caught.value)
    for address in ("nonsense", "/nonsense"):
        with pytest.raises(InputError):
            KuboStore(address).check()
