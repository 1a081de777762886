"""What a provider is to be asked for, and its form in the queue."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import msgspec

from sushi_bridge import config
from sushi_bridge.model import limits
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.request import Query, ReportRequest, secrets_in
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Member
from sushi_bridge.store.harvests import Harvest
from sushi_bridge.store.keys import Keys
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.recipes import Recipe

_Sealed = tuple[dict[str, str], frozenset[str] | None, tuple[str, dict[str, str]]]


def account_label(keys: Keys, credentials: Mapping[str, str]) -> str:
    """The customer ID. Where that is a secret too, a mark that tells one such account from another."""
    shown = mask(credentials["customer_id"], secrets_in(credentials))
    return shown if shown == credentials["customer_id"] else f"{shown} {keys.name(credentials['customer_id'])[:6]}"


@dataclass(frozen=True)
class Order:
    """For a consortium's recipe it is the list of members, and each member's report is an order of its own."""

    provider: str
    settings: config.Provider
    credentials: Mapping[str, str] = field(repr=False)  # as query parameters
    recipe: Recipe
    release: str  # whose definitions the recipe follows
    months: MonthRange  # all of them over
    configured: tuple[str, Mapping[str, str]] = field(repr=False)  # the client's customer ID, and what is set for it
    members: frozenset[str] | None = None  # of a consortium, the only ones that may be asked for

    @classmethod
    def of(
        cls, settings: config.Config, provider: str, request: ReportRequest, months: MonthRange, api_key: str = ""
    ) -> Self:
        own = settings.providers[provider]
        recipe = find_recipe(request, settings.reports, own.archive_until)
        credentials = settings.credentials(provider, request.customer_id, request.requestor_id, api_key)
        configured = request.customer_id, settings.credentials(provider, request.customer_id)
        return cls(provider, own, credentials, recipe, "4" if request.release == "4" else "3", months, configured)

    @cached_property
    def query(self) -> Query:
        return self.recipe.query(self.months)

    @property
    def secrets(self) -> list[str]:
        return secrets_in(self.credentials)

    @property
    def account(self) -> str:
        """The customer ID, for people."""
        return mask(self.credentials["customer_id"], self.secrets)

    def allows(self, member: Member) -> bool:
        return self.members is None or member.customer_id in self.members

    def for_member(self, member: Member) -> "Order | None":
        """None where it is not allowed, or the list has no usable IDs for it."""
        too_long = max(len(member.customer_id), len(member.requestor_id)) > limits.ID_CHARACTERS
        if too_long or not member.customer_id or not self.allows(member):
            return None
        own = {
            "customer_id": member.customer_id,
            **({"requestor_id": member.requestor_id} if member.requestor_id else {}),
        }
        return replace(
            self, credentials={**self.credentials, **own}, recipe=replace(self.recipe, by_member=False), members=None
        )

    def scope(self, keys: Keys) -> str:
        """Replies pass only between orders of one scope, so everything that can change a reply is part of it."""
        where = (self.provider, self.settings.url, self.settings.release, self.settings.full_dates)
        what = (self.recipe.by_member, self.query.source, self.query.filters, self.query.attributes)
        return keys.name(where, self.credentials, self.members, what)

    def as_harvest(self, keys: Keys, now: float) -> Harvest:
        scope = self.scope(keys)
        harvest_id = keys.name(scope, str(self.months))
        return Harvest(
            harvest_id,
            scope,
            self.provider,
            account_label(keys, self.credentials),
            self.recipe.name,
            self.release,
            self.recipe.by_member,
            str(self.months.first),
            str(self.months.last),
            keys.seal(msgspec.json.encode([self.credentials, self.members, self.configured]), harvest_id),
            asked_at=now,
            updated_at=now,
            due_at=now,
        )

    @classmethod
    def from_harvest(cls, harvest: Harvest, settings: config.Config, keys: Keys) -> Self | None:
        """None where the configuration has changed its meaning: no key must go to a new URL, nor a withdrawn one."""
        credentials, members, configured = msgspec.json.decode(keys.open(harvest.credentials, harvest.id), type=_Sealed)
        request = ReportRequest(harvest.report, harvest.release, customer_id=configured[0])
        if harvest.provider not in settings.providers:
            return None
        try:
            order = cls.of(settings, harvest.provider, request, harvest.months)
        except Refusal:
            return None
        recipe = replace(order.recipe, by_member=harvest.lists_members)
        order = replace(order, credentials=credentials, members=members, recipe=recipe)
        return order if (order.scope(keys), order.configured) == (harvest.scope, configured) else None
