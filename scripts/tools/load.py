"""A light load on a scoring server on loopback: nothing is encoded or decoded on the clock."""

import asyncio
import json
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from caller import Caller

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.I)
_MOST_SECONDS = 300


@dataclass(frozen=True)
class Load:
    waits: Sequence[float]  # the seconds of each request
    seconds: float
    own_seconds: float  # of the processor, in sending and receiving
    predictions: Sequence[Any]  # in the order of the rows


def send(server: Caller, rows: pl.DataFrame, callers: int = 1, each: int = 1) -> Load:
    """Every row once, `each` to a request. A caller asks again as soon as it has its reply."""
    requests = [_request(server, some) for some in rows.iter_slices(each)]
    waits, replies = [0.0] * len(requests), [b""] * len(requests)

    async def call(turns: Iterator[int]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        for turn in turns:
            began = time.perf_counter()
            writer.write(requests[turn])
            head = await reader.readuntil(b"\r\n\r\n")
            if not (head.startswith(b"HTTP/1.1 200") and (length := _LENGTH.search(head))):
                raise ConnectionError(head.decode())
            replies[turn] = await reader.readexactly(int(length[1]))
            waits[turn] = time.perf_counter() - began
        writer.close()

    async def together() -> None:
        turns = iter(range(len(requests)))
        async with asyncio.timeout(_MOST_SECONDS):
            await asyncio.gather(*(call(turns) for _ in range(callers)))

    began, used = time.perf_counter(), time.thread_time()
    asyncio.run(together())
    seconds, own = time.perf_counter() - began, time.thread_time() - used
    predictions = [one for reply in replies for one in json.loads(reply)["predictions"]]
    return Load(waits, seconds, own, predictions)


def _request(server: Caller, rows: pl.DataFrame) -> bytes:
    body = json.dumps({"dataframe_records": rows.to_dicts()}).encode()
    headers = {"Host": f"127.0.0.1:{server.port}", "Content-Length": len(body)} | server.headers
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /invocations HTTP/1.1\r\n{lines}\r\n".encode() + body
