"""Checking a password, or its WS-Security digest."""

import threading
from base64 import b64decode
from datetime import datetime

from sushi_bridge.model.cache import Cache
from sushi_bridge.model.login import Login
from sushi_bridge.model.times import Clock, moment_of

DIGEST_SECONDS = 300  # as the UsernameToken Profile recommends


class Passwords:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._used = Cache[bytes, bool](2 * DIGEST_SECONDS, clock, entries=100_000)

    def accepts(self, login: Login, password: str) -> bool:
        return login.proves(password) and (not login.is_digest or self._is_new(login))

    def _is_new(self, login: Login) -> bool:
        try:
            age = self._clock() - moment_of(datetime.fromisoformat(login.created))
        except ValueError:
            return False
        digest = b64decode(login.password)  # The same bytes have many spellings in base64.
        with self._lock:
            if abs(age) > DIGEST_SECONDS or self._used.get(digest):
                return False
            self._used.put(digest, True)
            return True
