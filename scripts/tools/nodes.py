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
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

import requests

ROOT = Path(__file__).resolve().parents[2]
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


class Kubo:
    """One node. It keeps its repository and its ports when it is stopped and started."""

    def __init__(self, repo: Path) -> None:
        program = shutil.which("ipfs") or shutil.which(ROOT / "build/kubo/bin/ipfs")
        if not program:
            raise NotInstalled("Kubo is not installed: put `ipfs` or `micromamba` on the PATH")
        self.repo, self._program, self._running = repo, program, ExitStack()
        # Blocks pass through a small heap, which Go would otherwise collect every few of them.
        self._env = {"IPFS_PATH": str(repo), "IPFS_TELEMETRY": "off", "GOGC": "400"}
        repo.mkdir(parents=True)
        init = [program, "init", "--profile", "test,autoconf-off", "--empty-repo"]
        subprocess.run(init, env=os.environ | self._env, check=True, capture_output=True)
        api, port = free_port(), free_port()
        self.url, self.address = f"http://127.0.0.1:{api}", f"/ip4/127.0.0.1/tcp/{port}"
        self.identity = self.configure(**_confinement(api, port))["Identity"]["PeerID"]

    def configure(self, **sections: object) -> Any:
        """Takes effect at the next start."""
        path = self.repo / "config"
        config = json.loads(path.read_text()) | sections
        path.write_text(json.dumps(config))
        return config

    def start(self, *options: str) -> None:
        daemon = serving([self._program, "daemon", *options], self._answers, **self._env)
        self.process = self._running.enter_context(daemon)

    def _answers(self) -> None:
        ipfs(self.url, "id")

    def stop(self) -> None:
        self._running.close()

    def dial(self, other: Kubo) -> bool:
        return ipfs(self.url, "swarm/connect", f"{other.address}/p2p/{other.identity}").ok


@contextmanager
def kubos(folder: Path, count: int, swarm_key: bool = False) -> Iterator[list[Kubo]]:
    """Yields running nodes, each peered with all the others."""
    members = [Kubo(folder / f"kubo{number}") for number in range(count)]
    key = f"/key/swarm/psk/1.0.0/\n/base16/\n{secrets.token_hex(32)}\n"
    with ExitStack() as stack:
        for number, node in enumerate(members):
            others = [other for other in members if other is not node]
            peers = [{"ID": other.identity, "Addrs": [other.address]} for other in others]
            node.configure(Peering={"Peers": peers})
            if swarm_key:
                (node.repo / "swarm.key").write_text(key)
            stack.callback(node.stop)
            node.start()
            if not all(map(node.dial, members[:number])):
                raise RuntimeError("the Kubo nodes did not connect")
        yield members


@contextmanager
def swarm(folder: Path, count: int) -> Iterator[list[str]]:
    """Yields the API URLs of Kubo nodes that are peered with each other."""
    with kubos(folder, count) as members:
        yield [node.url for node in members]


def _confinement(api: int, port: int) -> dict[str, Any]:
    off = {"Enabled": False}
    beyond = IPv4Network("0.0.0.0/0").address_exclude(IPv4Network("127.0.0.0/8"))
    filters = [f"/ip4/{block.network_address}/ipcidr/{block.prefixlen}" for block in beyond]
    return {
        "Addresses": {
            "API": f"/ip4/127.0.0.1/tcp/{api}",
            "Gateway": [],
            "Swarm": [f"/ip4/127.0.0.1/tcp/{port}"],
        },
        "Internal": {"Bitswap": {"MaxOutstandingBytesPerPeer": 16 << 20}},
        "Bootstrap": [],
        "Discovery": {"MDNS": off},
        "Routing": {"Type": "none", "DelegatedRouters": []},
        "AutoConf": off,
        "AutoTLS": off,
        "Provide": off,
        "HTTPRetrieval": off,
        "DNS": {"Resolvers": {}},
        "Ipns": {"DelegatedPublishers": []},
        "Swarm": {
            "AddrFilters": [*filters, "/ip6/::/ipcidr/0"],
            "DisableNatPortMap": True,
            "Transports": {
                "Network": dict.fromkeys(
                    ("QUIC", "Relay", "WebRTCDirect", "Websocket", "WebTransport"), False
                )
            },
        },
    }
