"""A client's user name and password."""

import hashlib
import hmac
from base64 import b64decode
from dataclasses import dataclass, field


def is_same(given: str, expected: str) -> bool:
    """In constant time."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


@dataclass(frozen=True)
class Login:
    name: str = field(repr=False)  # people type passwords there too
    password: str = field(repr=False)  # or, in WS-Security, its digest
    is_digest: bool = False
    nonce: str = ""  # in base64
    created: str = ""

    def proves(self, password: str) -> bool:
        """In constant time. Whether a digest is fresh and unused is for the caller to judge."""
        if not self.is_digest:
            return is_same(self.password, password)
        try:
            digest, nonce = b64decode(self.password), b64decode(self.nonce)
        except ValueError:
            return False
        return hmac.compare_digest(digest, hashlib.sha1(nonce + f"{self.created}{password}".encode()).digest())
