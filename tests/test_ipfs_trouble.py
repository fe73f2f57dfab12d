"""Trouble on the reader's own Kubo node is outlasted, or reported, and never blamed on a sender."""

import base64
import os
import pickle
import signal
import socket
import socketserver
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import psutil
import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import nodes
from fedlda import ServiceError
from fedlda.crypto import cid
from fedlda.errors import BadPayload, Reason
from fedlda.store import api, blocks, transfer, writing
from fedlda.store.blocks import Patience
from fedlda.store.kubo import KuboStore
from fedlda.wire import manifest
from helpers import until

pytestmark = pytest.mark.nodes
PATIENCE = Patience(block=4, payload=60)
LONGER = PATIENCE.block + 1


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with nodes.kubos(tmp_path_factory.mktemp("pair"), 2, swarm_key=True) as running:
        yield running


class Delivery:
    """A payload of three blocks. The sender's node gets the last only when `complete` is called."""

    def __init__(self, pair):
        self.sender, self.reader = (KuboStore(node.url) for node in pair)
        self.node = pair[1]
        until(lambda: self.node.dial(pair[0]))
        self.blocks = [os.urandom(600_000) for _ in range(3)]
        self.names = [cid.of(cid.RAW, block) for block in self.blocks]
        for block in self.blocks[:2]:
            blocks.put(self.sender, cid.RAW, block)
        index = manifest.encode([manifest.Link(name) for name in self.names])
        self.root = blocks.put(self.sender, cid.DAG_CBOR, index)

    def complete(self):
        blocks.put(self.sender, cid.RAW, self.blocks[2])

    def pin(self):
        self.reader.pin(self.root, PATIENCE)

    def is_under_way(self):
        return nodes.ipfs(self.node.url, "block/stat", cid.text(self.names[1]), offline="true").ok

    def is_pinned(self):
        return nodes.ipfs(self.node.url, "pin/ls", cid.text(self.root), type="recursive").ok


@pytest.fixture
def delivery(pair):
    return Delivery(pair)


@pytest.fixture
def meanwhile():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def test_a_withheld_block_is_missing_while_our_node_is_well(delivery, meanwhile):
    fetching = meanwhile(blocks.fetch, delivery.reader, delivery.names[2], 1 << 20, PATIENCE)
    for wait in (delivery.pin, fetching.result):
        with pytest.raises(BadPayload) as caught:
            wait()
        assert caught.value.reason is Reason.UNAVAILABLE


@pytest.mark.parametrize("sign", [signal.SIGTERM, signal.SIGKILL], ids=lambda sign: sign.name)
def test_our_node_restarts_while_it_pins(delivery, meanwhile, sign):
    pinning = meanwhile(delivery.pin)
    until(delivery.is_under_way)
    delivery.node.process.send_signal(sign)
    delivery.node.process.wait()
    delivery.complete()
    delivery.node.start()
    pinning.result()
    assert delivery.is_pinned()


def test_our_node_is_suspended(delivery, meanwhile):
    fetching = meanwhile(blocks.fetch, delivery.reader, cid.of(cid.RAW, b"late"), 9, PATIENCE)
    pinning = meanwhile(delivery.pin)
    until(delivery.is_under_way)
    delivery.node.process.send_signal(signal.SIGSTOP)
    time.sleep(LONGER)
    delivery.complete()
    blocks.put(delivery.sender, cid.RAW, b"late")
    delivery.node.process.send_signal(signal.SIGCONT)
    pinning.result()
    assert fetching.result() == b"late"


def test_we_are_suspended(delivery):
    code = "import pickle, sys; store, *rest = pickle.load(sys.stdin.buffer); store.pin(*rest)"
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as reader:
        reader.stdin.write(pickle.dumps((delivery.reader, delivery.root, PATIENCE)))
        reader.stdin.close()
        until(delivery.is_under_way)
        time.sleep(0.7)  # it has had a report of progress
        reader.send_signal(signal.SIGSTOP)
        time.sleep(LONGER)
        delivery.complete()
        reader.send_signal(signal.SIGCONT)
    assert reader.returncode == 0 and delivery.is_pinned()


def test_a_long_collection_holds_up_pinning(delivery, meanwhile):
    """An import that is left open makes a collection wait, and every pin waits behind that."""
    delivery.complete()
    url, ended = delivery.node.url, threading.Event()

    def unfinished():
        yield b'--x\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + b"\x7f"
        ended.wait(60)

    form = {"Content-Type": "multipart/form-data; boundary=x"}
    meanwhile(requests.post, f"{url}/api/v0/dag/import", data=unfinished(), headers=form)
    time.sleep(0.5)
    meanwhile(nodes.ipfs, url, "repo/gc")
    time.sleep(0.5)
    pinning = meanwhile(delivery.pin)
    time.sleep(LONGER + 2)
    held_up = not pinning.done()
    ended.set()
    pinning.result()
    assert held_up and delivery.is_pinned()


@contextmanager
def no_room(node):
    """As on a disk that is all but full, small files can be written and blocks cannot."""
    process = psutil.Process(node.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (500_000, usual[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits another process")
def test_our_disk_is_full(delivery, meanwhile, monkeypatch):
    monkeypatch.setattr(api, "OUTAGE_SECONDS", LONGER)
    with no_room(delivery.node):
        for attempt in (
            meanwhile(delivery.pin),
            meanwhile(blocks.fetch, delivery.reader, delivery.names[0], 1 << 20, PATIENCE),
            meanwhile(blocks.put, delivery.reader, cid.RAW, delivery.blocks[2]),
        ):
            with pytest.raises(ServiceError, match="disk space"):
                attempt.result()
    delivery.complete()
    delivery.pin()
    assert delivery.is_pinned()


def test_our_node_has_lost_its_peers(delivery, pair, monkeypatch):
    monkeypatch.setattr(api, "OUTAGE_SECONDS", LONGER)
    delivery.complete()
    pair[0].stop()
    try:
        with pytest.raises(ServiceError, match="lost all its peers"):
            delivery.pin()
    finally:
        pair[0].start()
    delivery.pin()


@pytest.mark.parametrize("damage", [lambda b: b[::-1], lambda b: b[:9], lambda b: 2 * b])
def test_a_block_is_damaged_in_our_own_store(delivery, damage):
    delivery.complete()
    delivery.pin()
    name, url = delivery.names[0], delivery.node.url
    stem = base64.b32encode(name[2:]).decode().rstrip("=")
    (file,) = delivery.node.repo.glob(f"blocks/*/{stem}.data")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ServiceError, match=f"{cid.text(name)} is damaged"):
        blocks.fetch(delivery.reader, name, 1 << 20, PATIENCE)
    # As the error's hint says.
    holder = nodes.ipfs(url, "pin/ls", cid.text(name)).json()["Keys"][cid.text(name)]["Type"]
    nodes.ipfs(url, "pin/rm", holder.split()[-1])
    nodes.ipfs(url, "block/rm", cid.text(name))
    delivery.pin()
    assert blocks.fetch(delivery.reader, name, 1 << 20, PATIENCE) == delivery.blocks[0]


def test_a_reply_that_is_cut_short_is_asked_for_again(delivery, monkeypatch):
    honest, lengths = transfer.download, iter([0, 70_000, None])
    monkeypatch.setattr(transfer, "download", lambda *given: honest(*given)[: next(lengths)])
    assert blocks.fetch(delivery.sender, delivery.names[0], 1 << 20, PATIENCE) == delivery.blocks[0]


def use(store):
    block = os.urandom(1 << 20)
    name = blocks.put(store.check(), cid.RAW, block)
    root = writing.release(store, manifest.encode([manifest.Link(name)]), PATIENCE)
    assert blocks.fetch(pickle.loads(pickle.dumps(store)), name, 1 << 20, PATIENCE) == block
    assert store.unpin(root)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """Alone and offline, with a token and a password, and also on a socket file."""
    node = nodes.Kubo(tmp_path_factory.mktemp("k") / "repo")
    secrets = {"token": "bearer:s3cr3t", "password": "basic:me:s3cr3t"}
    users = {name: {"AuthSecret": it, "AllowedPaths": ["/api/v0"]} for name, it in secrets.items()}
    addresses = node.configure()["Addresses"]
    addresses["API"] = [addresses["API"], f"/unix{node.repo}/s"]
    node.configure(API={"Authorizations": users}, Addresses=addresses)
    node.start("--offline")
    yield node
    node.stop()


def test_credentials(guarded):
    use(KuboStore(guarded.url, "Bearer s3cr3t"))
    use(KuboStore(guarded.url, "s3cr3t\n"))
    use(KuboStore(guarded.url.replace("//", "//me:s3cr3t@")))
    use(KuboStore(f"/unix{guarded.repo}/s", "Bearer s3cr3t"))
    stranger = KuboStore(guarded.url, "Bearer not-s3cr3t")
    for refused in (stranger.check, lambda: blocks.put(stranger, cid.RAW, bytes(1 << 20))):
        with pytest.raises(ServiceError, match="FEDLDA_IPFS_AUTH") as caught:
            refused()
        assert "s3cr3t" not in str(caught.value)


def test_what_an_offline_node_lacks_is_missing(guarded):
    store, nowhere = KuboStore(guarded.url, "s3cr3t"), cid.of(cid.RAW, b"nowhere")
    root = blocks.put(store, cid.DAG_CBOR, manifest.encode([manifest.Link(nowhere)]))
    brief = Patience(0.2, 1)
    for wait in (lambda: store.pin(root, brief), lambda: store.get(nowhere, 9, brief)):
        with pytest.raises(BadPayload, match="missing"):
            wait()


class Proxy(socketserver.BaseRequestHandler):
    """Serves a node over TLS under /s3cr3t, for one request on each connection."""

    def handle(self):
        with (
            suppress(OSError),
            self.server.tls.wrap_socket(self.request, server_side=True) as client,
            socket.create_connection(self.server.upstream) as node,
        ):
            opening = client.recv(1 << 14)
            if not opening.startswith(b"POST /s3cr3t/"):
                return client.sendall(b"HTTP/1.0 404 Not Found\r\n\r\n")
            opening = opening.replace(b"/s3cr3t", b"", 1)
            node.sendall(opening.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
            head, _, body = opening.partition(b"\r\n\r\n")
            left = int(head.lower().partition(b"content-length: ")[2].split()[0]) - len(body)
            while left > 0 and (piece := client.recv(left)):
                node.sendall(piece)
                left -= len(piece)
            while piece := node.recv(1 << 16):
                client.sendall(piece)
        return None


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_path_behind_a_tls_proxy(pair, tmp_path, stack, monkeypatch, variable):
    pem = tmp_path / "localhost.pem"
    pem.write_bytes(self_signed())
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    monkeypatch.setenv(variable, str(pem))
    proxy = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy))
    proxy.upstream = "127.0.0.1", int(pair[0].url.rpartition(":")[2])
    proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    proxy.tls.load_cert_chain(pem)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    stack.callback(proxy.shutdown)
    url = f"https://127.0.0.1:{proxy.server_address[1]}"
    for path in ("/s3cr3t", "/s3cr3t/api/v0/"):
        use(store := KuboStore(url + path))
        assert not store.address
    with pytest.raises(ServiceError, match="check any path") as caught:
        KuboStore(f"{url}/not-s3cr3t").check()
    assert "s3cr3t" not in str(caught.value)


def self_signed():
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(host, False).sign(key, hashes.SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)
