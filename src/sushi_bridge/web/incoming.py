"""What the current HTTP request says of who sent it, and to which address."""

from flask import request
from werkzeug.datastructures import Headers

from sushi_bridge.access.guard import Caller
from sushi_bridge.access.origin import Origin, origin_of
from sushi_bridge.config import Config
from sushi_bridge.model.login import Login


def origin(config: Config) -> Origin:
    return origin_of(request.remote_addr or "", request.headers.get, config)


def caller(config: Config) -> Caller:
    given = request.authorization
    basic = [Login(given.username or "", given.password or "")] if given and given.type == "basic" else []
    return Caller(origin(config), basic)


def root_url(config: Config) -> str:
    """The gateway's address as its clients know it, without a closing slash."""
    if config.server.public_url:
        return config.server.public_url.rstrip("/")
    headers = request.headers if origin(config).by_proxy else Headers()
    scheme, host = (headers.get(f"X-Forwarded-{name}", "").rpartition(",")[2].strip() for name in ("Proto", "Host"))
    return f"{scheme if scheme in ('http', 'https') else request.scheme}://{host or request.host}"
