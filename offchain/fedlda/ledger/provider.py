"""JSON-RPC over HTTP, with credentials that can be renewed, and refusals that will not pass."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, cast

import requests
from requests.adapters import HTTPAdapter
from web3 import HTTPProvider
from web3.types import RPCEndpoint, RPCResponse

from fedlda.errors import ServiceError

# An Authorization header's value, or a function that gives the current one.
type Authorization = str | Callable[[], str | None] | None

CONNECTIONS = 8  # from one process to one node. Besu allows 80 in all, from all its callers
_SILENCE = 30
_NO_SUCH_METHOD = (-32601, -32604)  # the second is Besu's, for one that is turned off
# How a node refuses a host name, and its setting that lists them: Besu, then geth and GoQuorum.
_HOST_LISTS = {"Host not authorized": "--host-allowlist", "invalid host specified": "--http.vhosts"}


class Expired(ServiceError):
    """The node refuses our credentials, and newer ones may come."""


class NotOffered(ServiceError):
    """The node lacks a method, or has it turned off."""


@cache
def _pool(process: int) -> HTTPAdapter:
    """One for each process, because a forked one must not use its parent's connections."""
    return HTTPAdapter(pool_maxsize=CONNECTIONS, pool_block=True)


class Provider(HTTPProvider):
    def __init__(self, url: str, name: str, authorization: Authorization) -> None:
        session = requests.Session()
        for scheme in ("http://", "https://"):
            session.mount(scheme, _pool(os.getpid()))
        super().__init__(url, session=session, exception_retry_configuration=None)
        self._name, self._source = name, authorization
        self._value = authorization() if callable(authorization) else authorization

    def get_request_kwargs(self) -> dict[str, Any]:
        credentials = {"Authorization": self._value.strip()} if self._value else {}
        return {"headers": {"Content-Type": "application/json"} | credentials, "timeout": _SILENCE}

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        try:
            answer: RPCResponse = super().make_request(method, params)
        except requests.HTTPError as error:
            answer = self._answer_in(error)
        if isinstance(said := answer.get("error"), dict):
            code, message = said.get("code"), str(said.get("message"))
            if code == -32001 and "token" in message:  # GoQuorum's way of saying 401
                raise self._unauthorised(message)
            if code in _NO_SUCH_METHOD:
                raise NotOffered(
                    f"The node at {self._name} does not offer {method} ({message}).",
                    "Turn on its ETH API, or name another node in `rpc`.",
                )
        return answer

    def _answer_in(self, error: requests.HTTPError) -> RPCResponse:
        if (response := error.response) is None:
            raise error
        for words, setting in _HOST_LISTS.items():
            if response.status_code == 403 and words in response.text:
                raise ServiceError(
                    f"The node at {self._name} does not answer to that host name (HTTP 403).",
                    f"Add the name to the node's {setting}, or use one from that list in `rpc`.",
                ) from None
        if response.status_code in (401, 403):
            raise self._unauthorised(f"HTTP {response.status_code}") from None
        with suppress(ValueError):  # some nodes give a JSON-RPC error the status 400
            if response.status_code == 400 and "error" in (answer := response.json()):
                return cast(RPCResponse, answer)
        raise error

    def _unauthorised(self, cause: str) -> ServiceError:
        message = f"The node at {self._name} refuses our credentials ({cause})."
        if callable(self._source):
            self._value = self._source()
            return Expired(message, "Renew them, then run again.")
        hint = "Put a current Authorization header's value in FEDLDA_RPC_AUTH, then run again."
        return ServiceError(message, hint)
