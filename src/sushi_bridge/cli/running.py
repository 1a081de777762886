"""What the commands that run or manage a gateway share."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sushi_bridge import config
from sushi_bridge.cli import Unusable
from sushi_bridge.store.database import StoreError


def load(path: Path) -> config.Config:
    try:
        return config.load(path)
    except config.ConfigError as error:
        raise Unusable(error) from None


@contextmanager
def needing_the_store() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Unusable(f"cannot use the store: {error}") from None


def start_service(level: int = logging.INFO) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("sushi_bridge").setLevel(level)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    gc.freeze()  # a large report sets off many collections; they need not walk the libraries too
