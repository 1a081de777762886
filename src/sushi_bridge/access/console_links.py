"""Links that log in to the console once.

A link's token is signed, and names the login that it will start. Making one therefore needs the store's key but not
its database, and the store refuses a second login with the same ID.
"""

import hmac
import secrets
import time

from sushi_bridge.model.login import is_same
from sushi_bridge.store.keys import Keys

LINK_MINUTES = 10


def signing_key(keys: Keys) -> str:
    return keys.name("console")


def new_login_id() -> str:
    return secrets.token_hex(8)


def new_link(key: str, root: str) -> str:
    expires_at = int(time.time()) + LINK_MINUTES * 60
    claim = f"{new_login_id()}.{expires_at}"
    return f"{root}/console/?token={claim}.{_signature(key, claim)}"


def login_id_in(key: str, token: str) -> str | None:
    """Returns None for a token that has expired, or that was not made with this key."""
    claim, _, signature = token.rpartition(".")
    if not is_same(signature, _signature(key, claim)):
        return None
    login_id, _, expires_at = claim.partition(".")
    if time.time() > int(expires_at):
        return None
    return login_id


def _signature(key: str, claim: str) -> str:
    message = f"link {claim}".encode(errors="replace")
    return hmac.digest(key.encode(), message, "sha256")[:16].hex()
