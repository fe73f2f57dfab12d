"""The coordinator's port: `POST /jobs/NUMBER`, with a sealed request of that live job."""

import re

from aiohttp import web

from fedlda.agents.desk import Desks
from fedlda.errors import BadPayload
from fedlda.protocol.asking import REQUEST_BYTES
from fedlda.service.halting import Stopping
from fedlda.service.port import Port, read_body

_PATH = re.compile(r"/jobs/([0-9]{1,19})")


async def answer(
    desks: Desks, stopping: Stopping, port: Port, request: web.BaseRequest
) -> web.Response:
    named = _PATH.fullmatch(request.path)
    desk = desks.get(int(named[1])) if named and request.method == "POST" else None
    if desk and (sealed := await read_body(request, REQUEST_BYTES)):
        try:
            reply = desk.respond(sealed)
        except BadPayload:
            pass
        except Exception as error:
            stopping.on(error)
            raise
        else:
            port.befriend(request)
            return web.Response(body=reply)
    refusal = web.Response(status=403, text="refused\n")  # the same, whatever was wrong
    refusal.force_close()
    return refusal
