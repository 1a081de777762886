"""Telling from a reply whether its path exists at the provider."""

from sushi_bridge.model.usage import Reply


def is_absent(reply: Reply) -> bool:
    """Whether the reply says that this path, report or release does not exist."""
    if reply.codes & {3000, 3010}:
        return True
    has_counter_exception = any(code and code > 999 for code in reply.codes)
    return reply.status in (404, 410, 501) and not reply.header and not has_counter_exception


def may_be_absent(reply: Reply) -> bool:
    """Web servers also answer an unknown path with a refusal or with their home page."""
    return bool(reply.problem) and not reply.broken and reply.status in (200, 400, 401, 403, 405)
