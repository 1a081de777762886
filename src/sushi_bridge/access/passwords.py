"""Checking a password, or its WS-Security digest."""

import hmac
import threading
from base64 import b64decode
from datetime import UTC, datetime

from sushi_bridge.model.login import Login
from sushi_bridge.model.memory import Memory
from sushi_bridge.model.times import Clock

DIGEST_SECONDS = 300  # as the UsernameToken Profile recommends


def is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


class Passwords:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._used = Memory[bytes, bool](2 * DIGEST_SECONDS, clock, entries=100_000)

    def accepts(self, login: Login, password: str) -> bool:
        return login.proves(password) and (not login.is_digest or self._is_new(login))

    def _is_new(self, login: Login) -> bool:
        try:
            created = datetime.fromisoformat(login.created)
            age = self._clock() - created.replace(tzinfo=created.tzinfo or UTC).timestamp()
        except ValueError:
            return False
        digest = b64decode(login.password)  # the same bytes have many spellings
        with self._lock:
            if abs(age) > DIGEST_SECONDS or self._used.get(digest):
                return False
            self._used.put(digest, True)
            return True
