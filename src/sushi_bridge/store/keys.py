"""The store's key: it encrypts credentials and replies, and names them without revealing them."""

import hmac
import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from sushi_bridge.store import WrongStore
from sushi_bridge.store.files import key_file, sync

VARIABLE = "SUSHI_BRIDGE_KEY"
_LEAST_CHARACTERS = 32
_NONCE_BYTES = 12


class Keys:
    def __init__(self, secret: str) -> None:
        self._cipher = AESGCM(hmac.digest(secret.encode(), b"sealing", "sha256"))
        self._naming = hmac.digest(secret.encode(), b"naming", "sha256")

    @property
    def fingerprint(self) -> str:
        """It tells keys apart, and does not reveal them."""
        return self.name("fingerprint")

    def name(self, *parts: object) -> str:
        return hmac.digest(self._naming, msgspec.json.encode(parts, order="sorted"), "sha256")[:16].hex()

    def seal(self, plain: bytes, owner: str) -> bytes:
        """`owner` is the ID of the row, so that sealed bytes open nowhere else."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], memoryview(sealed)[_NONCE_BYTES:], owner.encode())


def key_place(state_dir: Path) -> str:
    """Where the key in force is kept, for messages."""
    if os.environ.get(VARIABLE):
        return f"the environment variable {VARIABLE}"
    return f"the file {key_file(state_dir)}"


def has_key(state_dir: Path) -> bool:
    return bool(os.environ.get(VARIABLE)) or key_file(state_dir).exists()


def load_keys(state_dir: Path) -> Keys:
    """Makes a key where there is none. Raises WrongStore for a key that is too short."""
    if not has_key(state_dir):
        _make_key(state_dir)
    secret = os.environ.get(VARIABLE) or key_file(state_dir).read_text(encoding="utf-8-sig")
    if len(secret.strip()) < _LEAST_CHARACTERS:
        raise WrongStore(f"expected a key of at least {_LEAST_CHARACTERS} characters in {key_place(state_dir)}")
    return Keys(secret.strip())


def _make_key(state_dir: Path) -> None:
    """The file is linked into place when it is whole, so a crash leaves no half key and one of two starts wins."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=state_dir, buffering=0) as draft, suppress(FileExistsError):
        draft.write(f"{secrets.token_hex(32)}\n".encode())
        os.fsync(draft.fileno())
        os.link(draft.name, key_file(state_dir))
    sync(state_dir)
