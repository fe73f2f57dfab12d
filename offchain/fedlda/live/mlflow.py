"""The initiator's port, which speaks MLflow's scoring protocol."""

import base64
import hmac
import json
import time
from contextlib import suppress
from typing import Any

from aiohttp import web

from fedlda.limits import MAX_REQUEST_ROWS
from fedlda.live.answering import Answering, Applicants
from fedlda.live.line import Unreachable
from fedlda.service.port import Port, read_body

MAX_BODY_BYTES = 16 << 20
_METHODS = {"/invocations": "POST", "/ping": "GET", "/health": "GET", "/metrics": "GET"}
_CODES = {
    400: "BAD_REQUEST",
    401: "UNAUTHENTICATED",
    404: "ENDPOINT_NOT_FOUND",
    405: "BAD_REQUEST",
    413: "REQUEST_LIMIT_EXCEEDED",
    415: "BAD_REQUEST",
    503: "TEMPORARILY_UNAVAILABLE",
}


class _Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message

    def response(self) -> web.Response:
        said = {"error_code": _CODES[self.status], "message": self.message}
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else None
        return web.json_response(said, status=self.status, headers=headers)


async def answer(answering: Answering, port: Port, request: web.BaseRequest) -> web.Response:
    began = time.monotonic()
    try:
        response = await _route(answering, port, request)
    except _Refused as refused:
        response = refused.response()
    if request.path == "/invocations":
        answering.metrics.requests.labels(response.status).inc()
        answering.metrics.seconds.observe(time.monotonic() - began)
    return response


async def _route(answering: Answering, port: Port, request: web.BaseRequest) -> web.Response:
    path, settings = request.path, answering.settings
    if path not in _METHODS:
        raise _Refused(404, f"The paths are {', '.join(_METHODS)}.")
    if request.method.replace("HEAD", "GET") != _METHODS[path]:
        raise _Refused(405, f"{path} takes {_METHODS[path]}.")
    if path in ("/ping", "/health"):
        if answering.has_partners or (path == "/ping" and settings.scoring.fallback):
            return web.Response(text="\n")
        raise _Refused(503, "We cannot score with our partners.")

    given = _token_in(request.headers.get("Authorization", ""))
    if not hmac.compare_digest(given, settings.token):
        raise _Refused(401, "Send 'Authorization: Bearer' and the text of our token_file.")
    port.befriend(request)
    if path == "/metrics":
        now = answering.renewal.now() if answering.renewal else 0
        text = answering.metrics.text(
            answering.line, answering.has_partners, answering.coverage, now
        )
        return web.Response(
            body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        )

    if request.content_type == "text/csv" or "Content-Encoding" in request.headers:
        raise _Refused(415, "Send plain JSON, as application/json.")
    if (body := await read_body(request, MAX_BODY_BYTES)) is None:
        raise _Refused(413, f"A request holds at most {MAX_BODY_BYTES:,} bytes.")
    applicants = _applicants(body, min(MAX_REQUEST_ROWS, settings.scoring.asks))
    try:
        predictions = await answering.predict(applicants) if applicants else []
    except Unreachable as trouble:
        raise _Refused(503, str(trouble)) from None
    reply = f'{{"predictions":[{",".join(predictions)}]}}'
    return web.Response(text=reply, content_type="application/json")


def _token_in(authorization: str) -> bytes:
    """MLflow's own client sets no header, and can send a token only as a URL's password."""
    scheme, _, given = authorization.partition(" ")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode(errors="surrogateescape") if scheme.lower() == "bearer" else b""


def _applicants(body: bytes, most: int) -> Applicants:
    try:
        sent = json.loads(body, object_pairs_hook=_without_repeats)  # which reads pandas' NaN too
    except json.JSONDecodeError as error:
        raise _Refused(400, f"The body is not JSON: {error}.") from None
    except ValueError, RecursionError:
        raise _Refused(
            400, "The body is not UTF-8, nests too deeply, or has a huge number."
        ) from None
    forms = {"dataframe_records", "dataframe_split"} & {*sent} if isinstance(sent, dict) else ()
    if len(forms) != 1:
        raise _Refused(400, "Send an object with either dataframe_records or dataframe_split.")
    split = sent.get("dataframe_split")
    rows: Any = sent.get("dataframe_records") if not isinstance(split, dict) else split.get("data")
    if isinstance(rows, list) and len(rows) > most:
        raise _Refused(413, f"A request holds at most {most:,} rows.")
    if "dataframe_records" in forms:
        if not _is_list_of(dict, rows):
            raise _Refused(400, "dataframe_records must be a list of objects.")
        records: Applicants = rows
        return records
    columns = split.get("columns") if isinstance(split, dict) else None
    if not (_is_list_of(str, columns) and _is_list_of(list, rows)):
        raise _Refused(
            400, "dataframe_split needs columns, a list of names, and data, a list of rows."
        )
    assert columns is not None
    if any(len(row) != len(columns) for row in rows):
        raise _Refused(400, "Each row of dataframe_split needs one value for each of its columns.")
    return [_without_repeats(list(zip(columns, row, strict=True))) for row in rows]


def _is_list_of(kind: type, given: object) -> bool:
    return isinstance(given, list) and all(isinstance(one, kind) for one in given)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(named := dict(pairs)) < len(pairs):
        raise _Refused(400, "One name comes twice in a row or an object.")
    return named
