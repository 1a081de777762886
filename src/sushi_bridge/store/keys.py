"""The store's key: it encrypts credentials and replies, and names them without revealing them."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

VARIABLE = "SUSHI_BRIDGE_KEY"
_LEAST_CHARACTERS = 32
_NONCE_BYTES = 12


class Keys:
    def __init__(self, secret: str) -> None:
        self._cipher = AESGCM(hmac.digest(secret.encode(), b"sealing", "sha256"))
        self._naming = hmac.digest(secret.encode(), b"naming", "sha256")

    def name(self, *parts: object) -> str:
        return hmac.digest(self._naming, msgspec.json.encode(parts, order="sorted"), "sha256")[:16].hex()

    def seal(self, plain: bytes, owner: str) -> bytes:
        """`owner` is the ID of the row, so that sealed bytes open nowhere else."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], owner.encode())


def load_keys(state_dir: Path) -> Keys:
    """Raises ValueError for a key that is too short."""
    given, path = os.environ.get(VARIABLE), state_dir / "key"
    if not given and not path.exists():
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linked into place when whole: a crash leaves no half key, and of two first starts one wins.
        with NamedTemporaryFile(dir=state_dir, buffering=0) as draft, suppress(FileExistsError):
            draft.write(f"{secrets.token_hex(32)}\n".encode())
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    secret = (given or path.read_text(encoding="utf-8-sig")).strip()
    if len(secret) < _LEAST_CHARACTERS:
        raise ValueError(f"{VARIABLE if given else path}: expected a key of at least {_LEAST_CHARACTERS} characters")
    return Keys(secret)
