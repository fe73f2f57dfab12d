"""Chain keys, kept in encrypted keystore files."""

import secrets
from pathlib import Path

import msgspec
from eth_account import Account
from eth_account.signers.local import LocalAccount
from eth_utils.address import is_checksum_address, is_hex_address, to_checksum_address

from fedlda.errors import InputError
from fedlda.files import write_bytes, write_json

_LIGHT_COST = 1 << 12


def new_account() -> LocalAccount:
    account: LocalAccount = Account.create()
    return account


def save_account(path: Path, account: LocalAccount, password: str, cost: int | None = None) -> None:
    """`cost` is scrypt's N. The default takes half a second, so that guessing is slow."""
    if not password:
        raise InputError("The password is empty.", "Type one, or set FEDLDA_PASSWORD.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, account.encrypt(password, "scrypt", cost), mode=0o600)


def save_with_new_password(path: Path, account: LocalAccount, password_file: Path) -> None:
    """Nobody can guess 256 random bits at any speed, so this keystore opens at once."""
    password = secrets.token_hex(32)
    password_file.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(password_file, f"{password}\n".encode(), mode=0o600)
    save_account(path, account, password, _LIGHT_COST)


def load_account(path: Path, password: str) -> LocalAccount:
    try:
        key = Account.decrypt(msgspec.json.decode(path.read_bytes()), password)
    except msgspec.DecodeError, KeyError, TypeError, AttributeError, NotImplementedError:
        raise InputError(f"{path} is not a keystore file.", "`fedlda keygen` makes one.") from None
    except ValueError:
        raise InputError(f"The password does not open {path}.") from None
    account: LocalAccount = Account.from_key(key)
    return account


def parse_address(text: str) -> str:
    text = text.strip()
    if not is_hex_address(text):
        # Not echoed: what was pasted by mistake may be a private key.
        raise InputError("An address is 0x and 40 hex digits; one that was given is not.")
    digits = text[-40:]
    if digits not in (digits.lower(), digits.upper()) and not is_checksum_address(f"0x{digits}"):
        raise InputError(f"The address {text} fails its checksum.", "Is there a typing error?")
    return to_checksum_address(text)
