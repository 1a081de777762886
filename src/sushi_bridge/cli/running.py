"""What the commands that run or manage a gateway share."""

import gc
import json
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sushi_bridge.cli import Unusable
from sushi_bridge.config import ConfigError
from sushi_bridge.config.live import LiveConfig
from sushi_bridge.store.database import StoreError


def load(path: Path) -> LiveConfig:
    try:
        return LiveConfig(path)
    except ConfigError as error:
        raise Unusable(error) from None


@contextmanager
def needing_the_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Unusable(f"cannot use the store: {error}") from None


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = record.msg if isinstance(record.msg, dict) else {"message": super().format(record)}
        return json.dumps({"time": time, "level": record.levelname, **fields})


def start_service(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("sushi_bridge").setLevel(level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # A large report would set off thousands of collections, though it makes no cycles.
    gc.freeze()
    gc.set_threshold(50_000)
