"""Where credentials may be sent."""

import socket
from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def exposes_credentials(url: str) -> bool:
    """Whether a call to this URL would leave the machine unencrypted."""
    parts = urlsplit(url)
    return parts.scheme != "https" and not is_loopback(parts.hostname or "")


def redirect_objection(from_url: str, to_url: str, *, allow_http: bool) -> str:
    """Why a redirect must not be followed, or "" if it may be."""
    old, new = urlsplit(from_url), urlsplit(to_url)
    old_host, new_host = old.hostname or "", new.hostname or ""
    if new.scheme != "https" and old.scheme == "https":
        return "from https to http"
    if exposes_credentials(to_url) and not allow_http:
        return "to plain http on another machine"
    if new_host != old_host and _is_private(new_host) and not _is_private(old_host):
        return "from a public address to a private one"
    return ""


def _is_private(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return False
    return any(not ip_address(address[0]).is_global for *_, address in found)
