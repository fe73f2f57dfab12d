"""Documents that a member signs with its chain key."""

import re

from eth_account import Account
from eth_account.messages import encode_defunct
from eth_account.signers.local import LocalAccount
from eth_keys.exceptions import BadSignature
from eth_utils.exceptions import ValidationError


def sign(account: LocalAccount, digest: bytes) -> str:
    return account.sign_message(encode_defunct(digest)).signature.to_0x_hex()


def signer(digest: bytes, signature: str) -> str | None:
    """None unless the signature is in the one form that `sign` gives."""
    if not re.fullmatch("0x[0-9a-f]{128}1[bc]", signature):
        return None
    try:
        return str(Account.recover_message(encode_defunct(digest), signature=signature))
    except BadSignature, ValidationError, ValueError:
        return None
