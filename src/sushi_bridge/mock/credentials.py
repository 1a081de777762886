"""Each kind of credential check."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Mapping

from sushi_bridge.mock.journal import Visit
from sushi_bridge.mock.scenarios import Scenario
from sushi_bridge.model.notices import Refusal
from sushi_bridge.sushi.parsing import Element, attribute, find, local_name, text


class Challenge(Refusal):
    """Goes out under HTTP 401: some clients send Basic credentials only after one."""


def read_token(envelope: Element) -> dict[str, str]:
    """The parts of a WS-Security UsernameToken. CORAL writes their names in lower case."""
    security = find(envelope, "Header", "Security")
    tokens = [] if security is None else [each for each in security if local_name(each).lower() == "usernametoken"]
    parts = {local_name(part).lower(): part for token in tokens[:1] for part in token}
    is_digest = attribute(parts.get("password"), "Type").endswith("#PasswordDigest")
    return {"digest" if is_digest and name == "password" else name: text(part) for name, part in parts.items()}


def check_credentials(scenario: Scenario, visit: Visit, token: Mapping[str, str]) -> None:
    def is_wrong(key: str) -> bool:
        return getattr(scenario, key) not in ("", visit.credentials.get(key))

    if scenario.requestor_id and not visit.credentials.get("requestor_id"):
        raise Refusal(1030, "The requestor ID is missing.")
    if scenario.platform not in ("", visit.platform):
        raise Refusal(1030, "platform is missing or unknown.")
    if is_wrong("basic"):
        raise Challenge(2000, "The HTTP Basic credentials are missing or wrong.")
    if scenario.wsse and not _opens(token, *scenario.wsse.split(":", 1)):
        raise Refusal(2000, "The WS-Security UsernameToken is missing or wrong.")
    if is_wrong("requestor_id"):
        raise Refusal(2000, "The requestor ID is unknown.")
    if is_wrong("requestor_email"):
        raise Refusal(2000, "Requestor/Email is missing or wrong.")
    if is_wrong("api_key"):
        raise Refusal(2020, "api_key is missing or wrong.")
    if scenario.address not in ("", visit.address):
        raise Refusal(2030, f"{visit.address} is not registered.")


def _opens(token: Mapping[str, str], user: str, password: str) -> bool:
    if token.get("username") != user:
        return False
    if "digest" not in token:
        return token.get("password") == password
    try:
        nonce = b64decode(token.get("nonce", ""))
    except ValueError:
        return False
    digest = hashlib.sha1(nonce + f"{token.get('created', '')}{password}".encode(), usedforsecurity=False)
    return b64encode(digest.digest()).decode() == token["digest"]
