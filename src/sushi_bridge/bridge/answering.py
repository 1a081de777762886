"""From a request to its answer: checking it, and turning it into an order."""

import logging
import time
import traceback
from dataclasses import dataclass, replace

from sushi_bridge.access.guard import Caller, Challenge, Guard
from sushi_bridge.bridge.gathering import Gathering
from sushi_bridge.bridge.trail import Trail
from sushi_bridge.config import Config
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.harvest.order import Order
from sushi_bridge.model import limits, profiles
from sushi_bridge.model.notices import UNEXPECTED, Refusal
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.text import MASK, mask
from sushi_bridge.model.times import day_of
from sushi_bridge.model.usage import Answer
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.fitting import fit_to_client

log = logging.getLogger(__name__)


@dataclass
class Answering:
    config: Config
    guard: Guard
    harvester: Harvester
    caller: Caller
    trail: Trail
    request: ReportRequest  # as it is to be echoed
    profiles: frozenset[Profile] = frozenset()
    challenges: bool = False

    def run(self, provider_name: str, profile: str) -> Answer:
        """Never raises: whatever goes wrong becomes the answer's one notice."""
        trail = self.trail
        self._keep_secret(self.request.requestor_id, *(login.password for login in self.caller.logins))
        try:
            order = self._order(provider_name, profile)
            deadline = time.monotonic() + self.config.harvest.wait_seconds
            answer = Gathering(self.harvester, deadline, trail, self.caller.is_operator).run(order, self.request)
        except Refusal as refusal:
            self.challenges = isinstance(refusal, Challenge)
            answer = Answer(self.request, [refusal.notice])
        except Exception:
            log.error("%s", mask(traceback.format_exc(), trail.secrets))
            answer = Answer(self.request, [UNEXPECTED])
        fitted = fit_to_client(replace(answer.without(trail.secrets), profiles=self.profiles))
        if (len(fitted.notices), not fitted.report) != (len(answer.notices), not answer.report):
            trail.note(f"For this client, {'the Warnings are dropped' if fitted.report else 'the report is withheld'}.")
        return fitted

    def _order(self, provider_name: str, profile: str) -> Order:
        config, trail = self.config, self.trail
        name = trail.provider = config.provider_named(provider_name)
        api_key = self._take_key(config.providers[name].api_key_from) if name else ""
        if not self.guard.is_within_rate(config, self.caller.origin):
            trail.is_worth_keeping = False  # a flood must not push out the record
            raise Refusal(
                1020, f"The gateway takes {config.server.requests_per_minute} requests a minute from one address."
            )
        if not name:
            raise Refusal(1030, f'The URL names no configured provider: "{provider_name}".')
        settings = config.providers[name]
        self.profiles = _profiles(profile or settings.profile or config.server.profile)
        _check_complete(self.request, trail.secrets)
        admission = self.guard.admit(config, self.caller, name, self.request)
        trail.client = admission.client
        trail.note(f"Admitted as client: {admission.client}. Profiles: {', '.join(sorted(self.profiles)) or 'none'}.")

        recipe = find_recipe(self.request, config.reports, settings.archive_until)
        request = self.request = replace(self.request, report=recipe.name)  # pycounter finds no rows under "jr1"
        asked, today = request.months(), day_of(trail.at)
        order = Order.of(config, name, request, asked.ended_before(today), api_key)
        trail.secrets += order.secrets
        if settings.api_key_from and "api_key" not in order.credentials:
            raise Refusal(
                1030, f"This provider's API key is taken from the request's {settings.api_key_from}, as plain text."
            )
        if not order.months:
            raise Refusal(3031, f"Not ready: {asked} (not over on {today}).")
        if config.account(name, request.customer_id):
            trail.note(f"The configured account applies: the provider's customer ID is {order.account}.")
        sums = (
            f"{metric} from {' + '.join(sorted(each))}"
            for part in recipe.parts
            for metric, each in part.measures.items()
        )
        trail.note(f"{recipe.name} for {order.months} is made from {recipe.source}: {'; '.join(dict.fromkeys(sums))}.")
        return replace(order, members=admission.members) if recipe.by_member else order

    def _take_key(self, source: str) -> str:
        """A key is not echoed."""
        request = self.request
        if source == "password":
            # Of two logins, the one for the gateway itself is not the provider's to see.
            logins = sorted(self.caller.logins, key=lambda login: login.name in self.config.clients)
            return logins[0].password if logins and not logins[0].is_digest else ""
        if source == "email":
            key, self.request = request.requestor_email, replace(request, requestor_email=MASK)
        elif source == "name":
            key, self.request = request.requestor_name, replace(request, requestor_name=MASK)
        else:
            return ""
        self._keep_secret(key)
        return key

    def _keep_secret(self, *secrets: str) -> None:
        # Masking takes long for a huge one. Its start is enough, since it is refused before anything is called.
        self.trail.secrets += [secret[: limits.ID_CHARACTERS + 1] for secret in secrets]


def _profiles(text: str) -> frozenset[Profile]:
    try:
        return profiles.read_profiles(text)
    except ValueError:
        raise Refusal(1030, f'The URL has profile "{text}"; expected {profiles.EXPECTED}.') from None


def _check_complete(request: ReportRequest, secrets: list[str]) -> None:
    required = {
        "CustomerReference/ID": request.customer_id,
        "the report's Name": request.report,
        "Begin": request.begin,
        "End": request.end,
    }
    if missing := [name for name, value in required.items() if not value]:
        raise Refusal(1030, f"The request lacks {' and '.join(missing)}.")
    if max(map(len, [*required.values(), request.release, *secrets])) > limits.ID_CHARACTERS:
        raise Refusal(
            1030,
            f"An ID, key, password or other value in the request is longer than {limits.ID_CHARACTERS} characters.",
        )
