"""A loan system: it asks a server on loopback for scores, in MLflow's scoring protocol."""

import json
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import Any


class Caller(threading.local):
    """Each thread keeps a connection of its own alive."""

    def __init__(self, port: int, token: str = "") -> None:
        self.port, self._connection = port, HTTPConnection("127.0.0.1", port, timeout=60)
        self.headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def request(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        try:
            self._connection.request("GET" if body is None else "POST", path, body, self.headers)
            reply = self._connection.getresponse()
            return reply.status, reply.read()
        except (OSError, HTTPException) as error:
            self._connection.close()
            raise ConnectionError(f"There is no reply: {type(error).__name__}.") from None

    def score(self, records: Sequence[Mapping[str, object]]) -> list[Any]:
        status, reply = self.request(
            "/invocations", json.dumps({"dataframe_records": records}).encode()
        )
        if status != 200:
            raise ConnectionError(f"HTTP {status}: {reply.decode()}")
        return list(json.loads(reply)["predictions"])

    def status(self, path: str) -> int | None:
        with suppress(ConnectionError):
            return self.request(path)[0]
        return None

    def await_health(self, seconds: float = 120) -> None:
        give_up = time.monotonic() + seconds
        while self.status("/health") != 200:
            if time.monotonic() > give_up:
                raise TimeoutError("The server is not healthy.")
            time.sleep(0.05)
