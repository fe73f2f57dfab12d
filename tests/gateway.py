"""Stands between the agents and Anvil, and behaves as a consortium's node does on a bad day."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests

TOKEN = "Bearer s3cr3t"
LOG_CAP = 3


class Gateway(BaseHTTPRequestHandler):
    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != self.server.token():
            return self.send_error(401)
        answer = self.server.interfere(call) or self.answer(call)
        if isinstance(answer, int):
            return self.send_error(answer)
        status, answer = answer if isinstance(answer, tuple) else (200, answer)
        if not isinstance(answer, str):
            answer = json.dumps({"jsonrpc": "2.0", "id": call["id"]} | answer)
        body = answer.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def answer(self, call):
        method, first = call["method"], (call["params"] or [None])[0]
        if (
            method == "eth_getLogs"
            and int(first["toBlock"], 16) - int(first["fromBlock"], 16) >= LOG_CAP
        ):
            return {"error": {"code": -32005, "message": "range exceeds maximum range limit"}}
        if method == "eth_sendRawTransaction" and int(first[2:4], 16) < 0xC0:
            return {"error": {"code": -32000, "message": "transaction type not supported"}}
        answer = requests.post(self.server.upstream, json=call, timeout=30).json()
        if method == "eth_getBlockByNumber" and answer.get("result"):
            answer["result"]["extraData"] = "0x" + "ab" * 400
        return answer

    def log_message(self, *_):
        pass


@contextmanager
def gateway(upstream, interfere=lambda call: None, token=lambda: TOKEN):
    """`interfere` may answer a call itself, with JSON-RPC fields or text, a status, or a pair."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.upstream, server.interfere, server.token = upstream, interfere, token
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
