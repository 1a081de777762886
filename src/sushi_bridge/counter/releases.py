"""Finding out which release a provider serves."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from sushi_bridge.counter.transport import Received
from sushi_bridge.model.notices import BUSY, BY_STATUS
from sushi_bridge.model.usage import Reply
from sushi_bridge.model.vocabulary import Release


class Heard(NamedTuple):
    release: Release  # of the path that was asked
    reply: Reply
    received: Received
    lacks_51: bool = False  # for certain, so that it need not be asked again soon

    @property
    def has_items(self) -> bool:
        return bool(self.reply.members) or any(self.reply.entries)


def ask_either_release(ask: Callable[[Release], Heard]) -> Heard:
    """5.1 comes first, and its failures stand: a retired Release 5 may look like a year with no usage."""
    newer = ask("5.1")
    absent = _is_absent(newer.reply)
    if not absent and not _may_be_absent(newer.reply):
        return newer
    older = ask("5")
    has_items = older.has_items
    if has_items or (absent and not _is_absent(older.reply)) or is_busy(older.reply):
        return older._replace(lacks_51=absent and has_items)
    if absent:
        return newer if newer.reply.exceptions else older
    hint = 'If the provider has only Release 5, set release = "5" for it.'
    return newer._replace(reply=replace(newer.reply, problem=f"{newer.reply.problem} {hint}"))


def _is_absent(reply: Reply) -> bool:
    """Whether the reply says that this path, report or release does not exist."""
    codes = {each.code for each in reply.exceptions}
    if codes & {3000, 3010}:
        return True
    return reply.status in (404, 410, 501) and not reply.header and not any(code and code > 999 for code in codes)


def _may_be_absent(reply: Reply) -> bool:
    """Web servers also answer an unknown path with a refusal or with their home page."""
    return bool(reply.problem) and not reply.broken and reply.status in (200, 400, 401, 403, 405)


def is_busy(reply: Reply) -> bool:
    return BY_STATUS.get(reply.status) in BUSY or any(each.code in BUSY for each in reply.exceptions)
