"""Where a Kubo node's API is, and the credentials that it asks for."""

from base64 import b64encode
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

from ipfshttpclient.exceptions import AddressError
from ipfshttpclient.http_common import multiaddr_to_url_data

from fedlda.errors import InputError

API_PATH = "/api/v0"
_UNUSABLE = "`ipfs` must be the multiaddress of an HTTP API, or an http URL with no query."


@dataclass(frozen=True)
class Endpoint:
    multiaddress: str
    origin: str
    family: int  # of its socket
    path: str = field(repr=False)  # a proxy may take it for a key
    authorization: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": self.authorization} if self.authorization else {}


def endpoint_of(address: str, authorization: str | None) -> Endpoint:
    multiaddress, prefix, login = (address, "", "") if address.startswith("/") else _split(address)
    try:
        base, _, family, _ = multiaddr_to_url_data(multiaddress, "")
    except AddressError, ValueError:
        raise InputError(_UNUSABLE) from None
    return Endpoint(
        multiaddress,
        base.rstrip("/"),
        family,
        prefix.rstrip("/").removesuffix(API_PATH) + API_PATH,
        _header_value(authorization) if authorization else login,
    )


def _split(address: str) -> tuple[str, str, str]:
    """A URL's multiaddress, its path, and the Authorization value for any password in it."""
    try:
        url = urlsplit(address)
        port = url.port or {"http": 80, "https": 443}[url.scheme]
    except ValueError, KeyError:
        raise InputError(_UNUSABLE) from None
    if url.query or url.fragment or not url.hostname or not _is_plain(url.path) or " " in url.path:
        raise InputError(_UNUSABLE)
    try:
        family = f"ip{ip_address(url.hostname).version}"
    except ValueError:
        family = "dns"
    pair = unquote(f"{url.username}:{url.password or ''}")
    login = f"Basic {b64encode(pair.encode()).decode()}" if url.username else ""
    return f"/{family}/{url.hostname}/tcp/{port}/{url.scheme}", url.path, login


def _header_value(authorization: str) -> str:
    value = authorization.strip()
    if not _is_plain(value):
        raise InputError("FEDLDA_IPFS_AUTH must be one line of plain ASCII.")
    return value if " " in value else f"Bearer {value}"


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()
