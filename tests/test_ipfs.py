"""The store on real Kubo nodes."""

import time
from collections import Counter
from dataclasses import replace

import pytest
import requests
from msgspec import structs

import nodes
from bench import BANK, COORDINATOR, SHOP, SOON, TELCO, Crash, acting, corrupt
from fedlda import InputError, ServiceError
from fedlda.crypto import cid
from fedlda.errors import BadPayload, MemberFault, Reason
from fedlda.jobs.history import Post
from fedlda.jobs.phases import Phase
from fedlda.protocol import submit
from fedlda.store import api, blocks, kubo, writing
from fedlda.store.kubo import KuboStore
from fedlda.store.reading import Payload
from fedlda.wire import manifest
from fedlda.wire.manifest import Manifest
from helpers import assert_same_up_to_sign, cli, people, pooled, run_cli, until, write_csvs
from test_faults import BROKEN


def pins(url, kind="recursive"):
    return set(nodes.ipfs(url, "pin/ls", type=kind).json().get("Keys") or ())


def test_a_folders_blocks_get_the_same_cids_in_kubo(bench, swarm):
    job, store = bench(), KuboStore(swarm[0])
    job.play()
    for path in (job.folder / "store").iterdir():
        options = {"cid-codec": "raw" if path.name.startswith("bafk") else "dag-cbor"}
        sent = requests.post(
            f"{swarm[0]}/api/v0/block/put", params=options, files={"file": path.read_bytes()}
        )
        assert sent.json()["Key"] == path.name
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
    job.stores = job.stores[1:]
    job.audit()
    assert {cid.text(post.cid) for post in posts} <= pins(swarm[1])  # the auditor's node
    unread = ("Tags", "Submit", "Reduce")
    private = {cid.text(p.cid) for p in posts if p.phase.title in unread and p.sender < 2}
    assert {cid.text(post.cid) for post in posts} - pins(swarm[2]) == private


@pytest.mark.parametrize("name", ["missing manifest", "missing block"])
def test_a_missing_payload_times_out_into_a_complaint(bench, swarm, monkeypatch, name):
    corrupt(monkeypatch, SHOP, *BROKEN[name][0])
    job = bench(stores=list(map(KuboStore, swarm)), timeout=12)
    ended = job.play()
    complaint = job.history.complaint
    assert (complaint.sender, complaint.accused) == (COORDINATOR, (SHOP,))
    assert complaint.reason is Reason.UNAVAILABLE and job.addresses[SHOP] in str(ended[BANK])


def with_a_huge_number(finished):
    sections = manifest.decode(finished, Manifest).sections
    huge = {name: structs.replace(section, stride=2**70) for name, section in sections.items()}
    return manifest.encode(Manifest(1, huge))


@pytest.mark.parametrize("spoil", [lambda _: b"\xff", with_a_huge_number])
def test_a_manifest_that_kubo_cannot_decode_is_the_senders_fault(bench, swarm, spoil):
    job = bench(stores=[KuboStore(swarm[0])])
    job.play()
    post = job.history.posts[Phase.SUBMIT, SHOP]
    block = spoil(blocks.fetch(job.stores[0], post.cid, 1 << 20, SOON))
    put = f"{swarm[0]}/api/v0/block/put?cid-codec=dag-cbor"
    requests.post(put, files={"file": block}, timeout=30).raise_for_status()
    spoilt = replace(post, cid=cid.of(cid.DAG_CBOR, block))
    with pytest.raises(MemberFault) as caught:
        Payload(KuboStore(swarm[1]), job.history.job, spoilt, SOON).pin()
    assert (caught.value.accused, caught.value.reason) == ((SHOP,), Reason.MALFORMED)


def test_a_payload_that_only_trickles_in_counts_as_missing(swarm, monkeypatch):
    store = KuboStore(swarm[0])

    honest = api.Api.stream

    def trickle(node, command, *arguments, **options):
        if command != "pin/add":
            yield from honest(node, command, *arguments, **options)
            return
        for fetched in range(1, 200):
            time.sleep(0.02)
            yield {"Progress": fetched}
        yield {"Pins": ["at last"]}

    monkeypatch.setattr(api.Api, "stream", trickle)
    with pytest.raises(BadPayload, match="missing"):
        store.pin(cid.of(cid.RAW, b"slow"), blocks.Patience(block=5, payload=0.2))


def test_a_job_survives_a_collection_after_every_block_and_a_crash(bench, swarm, monkeypatch):
    job, store = bench(stores=[KuboStore(swarm[0])]), KuboStore(swarm[0])
    before, put, release, releases = (
        pins(swarm[0], "all"),
        KuboStore.put,
        writing.release,
        Counter(),
    )

    def collected(*arguments):
        put(*arguments)
        if getattr(acting, "seat", SHOP) == SHOP:  # or a worker thread
            nodes.ipfs(swarm[0], "repo/gc")

    def crashing(*arguments, **named):
        releases[acting.seat] += 1
        if acting.seat == SHOP and releases[SHOP] % 3 == 0:  # with a manifest in its journal
            raise Crash
        return release(*arguments, **named)

    monkeypatch.setattr(KuboStore, "put", collected)
    monkeypatch.setattr(writing, "release", crashing)
    ended = job.play()
    assert job.history.phase is Phase.DONE, ended
    assert_same_up_to_sign(job.whole(400), pooled(*people()))
    assert not pins(swarm[0], "direct")
    nodes.ipfs(swarm[0], "repo/gc")
    assert job.audit().ok
    assert store.unpin_job(job.history) == sum(bool(p.cid) for p in job.history.posts.values())
    assert pins(swarm[0], "all") == before


def test_unpinning_a_job_takes_what_it_never_posted_and_nothing_of_another(
    bench, swarm, monkeypatch
):
    history, store = bench().history, KuboStore(swarm[2])
    before, label = pins(swarm[2], "all"), blocks.label_of(history.job)
    blocks.put(store.holding(f"{label}1"), cid.RAW, b"half sealed")
    writing.release(store, b"\x01", SOON, label=label)
    older = writing.release(store, b"\x02", SOON)
    foreign = writing.release(store, b"\x03", SOON, label=f"{label[:-1]}0/")
    unrelated = writing.release(store, b"\x04", SOON)
    posts = {
        (Phase.MASKS, seat): Post(Phase.MASKS, seat, root, (), 0, "")
        for seat, root in enumerate([older, foreign, cid.of(cid.DAG_CBOR, b"gone"), b"?" * 36, b""])
    }
    ask, heard = api.Api.ask, []

    def overheard(*arguments, **options):
        heard.append(ask(*arguments, **options))
        return heard[-1]

    monkeypatch.setattr(api.Api, "ask", overheard)
    assert store.unpin_job(replace(history, posts=posts)) == 2
    assert cid.text(older) in str(heard) and cid.text(unrelated) not in str(heard)
    assert pins(swarm[2], "all") - before == {cid.text(foreign), cid.text(unrelated)}
    assert (store.unpin(foreign), store.unpin(foreign)) == (True, False)


def test_a_fetch_is_capped(swarm):
    store = KuboStore(swarm[0])
    name = blocks.put(store, cid.RAW, bytes(5000))
    assert len(store.get(name, 100, SOON)) == 101
    with pytest.raises(BadPayload, match="oversized"):
        blocks.fetch(store, name, 100, SOON)


def test_our_own_node_being_down_blames_nobody(monkeypatch):
    monkeypatch.setattr(api, "OUTAGE_SECONDS", 0)
    monkeypatch.setattr(kubo, "_CHECK_SECONDS", 0.1)
    store = KuboStore(f"http://me:s3cr3t@127.0.0.1:{nodes.free_port()}")
    for use in (store.check, lambda: store.get(cid.of(cid.RAW, b""), 9, SOON)):
        with pytest.raises(ServiceError) as caught:
            use()
        assert "s3cr3t" not in str(caught.value)
    for address in ("nonsense", "/nonsense", "http://127.0.0.1:1/?key=s3cr3t"):
        with pytest.raises(InputError):
            KuboStore(address).check()


def test_the_coordinator_fetches_rows_while_a_slower_party_works(bench, swarm, monkeypatch):
    job, send_sums = bench(stores=[KuboStore(url) for url in swarm]), submit.send_sums

    def after_the_shops_rows_have_come(me, *given):
        if me.seat == TELCO:
            root = cid.text(until(lambda: job.history.posts.get((Phase.SUBMIT, SHOP))).cid)
            theirs = swarm[COORDINATOR % len(swarm)]
            until(lambda: nodes.ipfs(theirs, "pin/ls", root, type="recursive").ok)
        return send_sums(me, *given)

    monkeypatch.setattr(submit, "send_sums", after_the_shops_rows_have_come)
    job.play()
    assert job.history.phase is Phase.DONE
