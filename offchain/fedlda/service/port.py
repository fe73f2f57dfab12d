"""An HTTP port on a thread of its own, which strangers cannot fill."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from aiohttp import web

from fedlda.errors import InputError
from fedlda.service.config import Address
from fedlda.service.log import cause_of, log

# Connections. Past either number the idlest is closed, so each kind can only crowd out its own.
_MOST_STRANGERS, _MOST_FRIENDS = 256, 512
_BODY_SECONDS = 30
_SILENT = logging.Logger("fedlda.port", logging.CRITICAL + 1)  # aiohttp would quote a bad request

Handler = Callable[["Port", web.BaseRequest], Awaitable[web.Response]]


class Port:
    def __init__(self, handler: Handler) -> None:
        self._handler, self._loop = handler, asyncio.new_event_loop()
        self._strangers: dict[web.RequestHandler, None] = {}
        self._friends: dict[web.RequestHandler, None] = {}

    def befriend(self, request: web.BaseRequest) -> None:
        """Once a connection has shown that it is our caller's."""
        self._strangers.pop(request.protocol, None)
        _admit(self._friends, request.protocol, _MOST_FRIENDS)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """From any thread: run it beside the requests, until the port closes."""
        asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            return await self._handler(self, request)
        except ConnectionError, TimeoutError, web.RequestPayloadError:
            response = web.Response(status=408)
        except Exception as error:
            log(f"A request failed. {cause_of(error)}")
            response = web.Response(status=500)
        response.force_close()
        return response

    async def _listen(self, address: Address) -> asyncio.Server:
        server = web.Server(self._handle, access_log=None, logger=_SILENT, auto_decompress=False)

        def accept() -> web.RequestHandler:
            return _admit(self._strangers, server(), _MOST_STRANGERS)

        return await self._loop.create_server(accept, address.host, address.port)

    async def _close(self, server: asyncio.Server) -> None:
        server.close()
        for connection in (*self._strangers, *self._friends):
            connection.force_close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    @contextmanager
    def open(self, address: Address) -> Iterator[Port]:
        try:
            server = self._loop.run_until_complete(self._listen(address))
        except OSError as error:
            raise InputError(f"We cannot listen on {address}: {error.strerror}.") from None
        thread = Thread(target=self._loop.run_forever, name="port", daemon=True)
        thread.start()
        log(f"Listening on {address}.")
        try:
            yield self
        finally:
            asyncio.run_coroutine_threadsafe(self._close(server), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            thread.join()
            self._loop.close()


def _admit(
    connections: dict[web.RequestHandler, None], newest: web.RequestHandler, most: int
) -> web.RequestHandler:
    connections.pop(newest, None)
    connections[newest] = None
    if len(connections) > most:
        del connections[idlest := next(iter(connections))]
        idlest.force_close()
    return newest


async def read_body(request: web.BaseRequest, most: int) -> bytes | None:
    """None as soon as it shows itself longer than `most` bytes."""
    if (request.content_length or 0) > most:
        return None
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.clone(client_max_size=most + 1).read()
    except web.HTTPRequestEntityTooLarge:
        return None
