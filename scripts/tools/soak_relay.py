"""Stands between agents and a test chain, and spoils some of its replies."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

DROPPED, DELAYED, CUT = "RPC calls or replies dropped", "RPC replies delayed", "RPC replies cut"
EMPTIED, SHORTENED = "RPC results emptied", "lists of logs shortened"
STALE = "RPC replies from a block behind"
_CHANCES = {DROPPED: 0.02, DELAYED: 0.02, CUT: 0.01, EMPTIED: 0.01, STALE: 0.04}
_SHORTENED_CHANCE = 0.15  # of a list of logs that is not empty


class Relay(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, upstream: str, seed: int, counts: Counter[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self._upstream, self._counts = urlsplit(upstream).netloc, counts
        self._random, self._lock = random.Random(seed), threading.Lock()

    def reply(self, call: dict[str, Any]) -> tuple[bytes, int] | None:
        """The bytes to send and the length to announce, or None to hang up."""
        with self._lock:
            chances = [*_CHANCES.values(), 1 - sum(_CHANCES.values())]
            (fault,) = self._random.choices([*_CHANCES, ""], chances)
            share, luck = self._random.random(), self._random.random()
        if fault == DROPPED and share < 0.5:
            self._count(fault)
            return None
        answer = self._from_behind(call) if fault == STALE else None
        if fault and (answer or fault != STALE):
            self._count(fault)
        answer = answer or self._forward(call)
        if fault == DROPPED:
            return None
        if fault == DELAYED:
            time.sleep(share)
        if fault == EMPTIED:
            answer["result"] = "0x" if call["method"] == "eth_call" and share < 0.5 else None
        if call["method"] == "eth_getLogs" and answer.get("result") and luck < _SHORTENED_CHANCE:
            self._count(SHORTENED)
            del answer["result"][int(share * len(answer["result"]))]
        body = json.dumps(answer).encode()
        return body[: int(share * len(body))] if fault == CUT else body, len(body)

    def _count(self, fault: str) -> None:
        with self._lock:
            self._counts[fault] += 1

    def _forward(self, call: dict[str, Any]) -> dict[str, Any]:
        with closing(HTTPConnection(self._upstream, timeout=30)) as node:
            node.request("POST", "/", json.dumps(call), {"Content-Type": "application/json"})
            return dict(json.load(node.getresponse()))

    def _from_behind(self, call: dict[str, Any]) -> dict[str, Any] | None:
        """As a replica that lacks the newest block; None if that makes no difference."""
        newest = self._forward(call | {"method": "eth_blockNumber", "params": []})["result"]
        params, behind = call["params"], hex(max(int(newest, 16) - 1, 0))
        if call["method"] == "eth_getLogs":
            answer = self._forward(call)
            logs = answer.get("result", [])
            older = [log for log in logs if log["blockNumber"] != newest]
            return answer | {"result": older} if older != logs else None
        if call["method"] in ("eth_getTransactionReceipt", "eth_getTransactionByHash"):
            return {"jsonrpc": "2.0", "id": call["id"], "result": None}
        if newest in params:
            error = {"code": -32000, "message": "header not found"}
            return {"jsonrpc": "2.0", "id": call["id"], "error": error}
        stale = [behind if given in ("latest", "pending") else given for given in params]
        return self._forward(call | {"params": stale}) if stale != params else None


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        with suppress(OSError, ValueError):  # the agent may be killed at any moment
            call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if reply := self.server.reply(call):
                self.send_response(200)
                self.send_header("Content-Length", str(reply[1]))
                self.end_headers()
                self.wfile.write(reply[0])

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def relay(upstream: str, seed: int, counts: Counter[str]) -> Iterator[str]:
    with Relay(upstream, seed, counts) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
