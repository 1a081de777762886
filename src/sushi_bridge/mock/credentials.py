"""Each kind of credential check."""

from sushi_bridge.mock.journal import Visit
from sushi_bridge.mock.scenarios import Scenario
from sushi_bridge.model.login import Login
from sushi_bridge.model.notices import Refusal


class Challenge(Refusal):
    """Goes out under HTTP 401: some clients send Basic credentials only after one."""


def check_credentials(scenario: Scenario, visit: Visit) -> None:
    def is_wrong(key: str) -> bool:
        return getattr(scenario, key) not in ("", visit.credentials.get(key))

    if scenario.requestor_id and not visit.credentials.get("requestor_id"):
        raise Refusal(1030, "The requestor ID is missing.")
    if scenario.platform not in ("", visit.platform):
        raise Refusal(1030, "platform is missing or unknown.")
    if is_wrong("basic"):
        raise Challenge(2000, "The HTTP Basic credentials are missing or wrong.")
    if scenario.wsse and not _opens(visit.login, *scenario.wsse.split(":", 1)):
        raise Refusal(2000, "The WS-Security UsernameToken is missing or wrong.")
    if is_wrong("requestor_id"):
        raise Refusal(2000, "The requestor ID is unknown.")
    if is_wrong("requestor_email"):
        raise Refusal(2000, "Requestor/Email is missing or wrong.")
    if is_wrong("api_key"):
        raise Refusal(2020, "api_key is missing or wrong.")
    if scenario.address not in ("", visit.address):
        raise Refusal(2030, f"{visit.address} is not registered.")


def _opens(login: Login | None, user: str, password: str) -> bool:
    """Unlike the gateway, it takes a digest of any age and any number of times, so that recorded requests work."""
    return login is not None and login.name == user and login.proves(password)
