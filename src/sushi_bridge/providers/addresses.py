"""Where credentials may be sent."""

import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.urls import exposes_credentials, is_loopback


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


def proxy_for(url: str, configured: str) -> str:
    """The proxy for a call, or "". A call to this machine stays on it, whatever the environment says."""
    parts, proxies = urlsplit(url), getproxies_environment()
    host = parts.hostname or ""
    if (parts.scheme == "http" and is_loopback(host)) or _is_exempt(host, parts.port, proxies.get("no", "")):
        return ""
    if configured or is_loopback(host):
        return configured
    name = parts.scheme if parts.scheme in proxies else "all"
    proxy = proxies.get(name, "")
    if proxy and "://" not in proxy:
        proxy = f"http://{proxy}"
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise Refusal(1000, f"{name.upper()}_PROXY in the environment must name an http or https proxy.")
    return proxy


def _is_exempt(host: str, port: int | None, no_proxy: str) -> bool:
    """NO_PROXY lists names, addresses and ranges."""
    for entry in (each.strip().lower() for each in no_proxy.split(",")):
        name = entry.rpartition("://")[2].removesuffix(f":{port}").lstrip("*.").strip("[]")
        if entry == "*" or (name and f".{host}".endswith(f".{name}")):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(name, strict=False):
                return True
    return False


def _is_private(host: str) -> bool:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return False
    return any(not ip_address(address[0]).is_global for *_, address in found)
