"""Test chains and IPFS nodes that listen on loopback and dial nothing else."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import requests

ROOT = Path(__file__).resolve().parent.parent
_MODULES = ROOT / "node_modules"
_START_SECONDS = 60


class NotInstalled(Exception):
    pass


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def rpc(url: str, method: str, *params: object) -> Any:
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return requests.post(url, json=call, timeout=30).json()["result"]


@contextmanager
def serving(
    command: Sequence[object], ready: Callable[[], object], **env: str
) -> Iterator[subprocess.Popen[bytes]]:
    process = subprocess.Popen(
        list(map(str, command)),
        cwd=ROOT,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        give_up = time.monotonic() + _START_SECONDS
        while True:
            try:
                ready()
                break
            except OSError:
                if process.poll() is not None or time.monotonic() > give_up:
                    raise RuntimeError(f"{command[0]} did not start") from None
                time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def chain(kind: str = "anvil", *options: str) -> Iterator[str]:
    """Yields the RPC URL of Anvil, Ganache or the Hardhat node."""
    port = free_port()
    # Anvil's npm wrapper hides signals, so its native binary is called.
    pattern, arguments = {
        "anvil": ("@foundry-rs/anvil-*/bin/anvil", f"--host 127.0.0.1 --port {port}"),
        "ganache": (".bin/ganache", f"--server.host 127.0.0.1 --server.port {port} -q"),
        "hardhat": (".bin/hardhat", f"node --hostname 127.0.0.1 --port {port}"),
    }[kind]
    program = next(_MODULES.glob(pattern), None)
    if program is None:
        raise NotInstalled(f"{kind} is not installed: run `npm ci --ignore-scripts`")
    url = f"http://127.0.0.1:{port}"
    with serving(
        [program, *arguments.split(), *options], lambda: rpc(url, "eth_chainId"), CI="true"
    ):
        yield url


def fund(url: str, address: str) -> None:
    payer = rpc(url, "eth_accounts")[0]
    sent = rpc(url, "eth_sendTransaction", {"from": payer, "to": address, "value": hex(10**19)})
    while not rpc(url, "eth_getTransactionReceipt", sent):
        time.sleep(0.02)


def ipfs(url: str, command: str, *arguments: str, **options: str) -> requests.Response:
    params = [*(("arg", argument) for argument in arguments), *options.items()]
    return requests.post(f"{url}/api/v0/{command}", params=params, timeout=120)


@contextmanager
def swarm(folder: Path, count: int) -> Iterator[list[str]]:
    """Yields the API URLs of Kubo nodes that share a private swarm."""
    program = shutil.which("ipfs") or shutil.which(ROOT / "build/kubo/bin/ipfs")
    if not program:
        raise NotInstalled("Kubo is not installed: put `ipfs` or `micromamba` on the PATH")
    key = f"/key/swarm/psk/1.0.0/\n/base16/\n{secrets.token_hex(32)}\n"
    urls: list[str] = []
    peers: list[str] = []
    with ExitStack() as stack:
        for number in range(count):
            repo, api, port = folder / f"kubo{number}", free_port(), free_port()
            env = {"IPFS_PATH": str(repo), "IPFS_TELEMETRY": "off", "LIBP2P_FORCE_PNET": "1"}
            repo.mkdir(parents=True)
            init = [program, "init", "--profile", "test,autoconf-off", "--empty-repo"]
            subprocess.run(init, env=os.environ | env, check=True, capture_output=True)
            identity = _confine(repo / "config", api, port)
            (repo / "swarm.key").write_text(key)
            url = f"http://127.0.0.1:{api}"
            stack.enter_context(serving([program, "daemon"], partial(ipfs, url, "id"), **env))
            for peer in peers:
                ipfs(url, "swarm/peering/add", peer).raise_for_status()
                ipfs(url, "swarm/connect", peer).raise_for_status()
            urls.append(url)
            peers.append(f"/ip4/127.0.0.1/tcp/{port}/p2p/{identity}")
        yield urls


def _confine(path: Path, api: int, port: int) -> str:
    config = json.loads(path.read_text())
    config["Addresses"] = {
        "API": f"/ip4/127.0.0.1/tcp/{api}",
        "Gateway": [],
        "Swarm": [f"/ip4/127.0.0.1/tcp/{port}"],
    }
    config["Bootstrap"] = []
    config["Discovery"] = {"MDNS": {"Enabled": False}}
    config["Routing"] = {"Type": "none", "DelegatedRouters": []}
    config["AutoConf"] = config["AutoTLS"] = config["Provide"] = {"Enabled": False}
    config["HTTPRetrieval"] = {"Enabled": False}
    config["DNS"], config["Ipns"] = {"Resolvers": {}}, {"DelegatedPublishers": []}
    config["Swarm"] = {
        "DisableNatPortMap": True,
        "Transports": {"Network": {"Websocket": False, "Relay": False}},
    }
    path.write_text(json.dumps(config))
    return str(config["Identity"]["PeerID"])
