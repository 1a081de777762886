"""A client's user name and password."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Login:
    name: str = field(repr=False)  # people type passwords there too
    password: str = field(repr=False)  # or, in WS-Security, its digest
    is_digest: bool = False
    nonce: str = ""  # in base64
    created: str = ""
