"""Whether a reply is understood and ours, and whether a copy has collapsed. The API and files share these rules.

rules.py has the rules for whether a month is whole.
"""

import re
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Self

from sushi_bridge.model.delivery import KeptReply, NewDelivery, Summary
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.usage import Member
from sushi_bridge.standard.counter_api import THE_WORLD

_THE_WORLD = "theworld"


def plain(text: str) -> str:
    """One spelling for "C-1001" and "c 1001". A masked ID stays as it is."""
    return re.sub(r"[\W_]", "", text.casefold()) or text


def _plain_set(texts: Iterable[str]) -> set[str]:
    return {plain(text) for text in texts if text}


def check_understood(kept: KeptReply) -> None:
    """Raises Refusal for an empty reply whose usage may be elsewhere. One with usage is partial by rules.py."""
    if kept.header.unknown_fields and not kept.used:
        raise Refusal(1000, f"There is no usage, and {describe_fields(kept.header.unknown_fields)}.")


def is_understood(kept: KeptReply) -> bool:
    """One that is not may be a passing failure, so its months are asked for again however old they are."""
    has_unread_exception = any(exception.code is None for exception in kept.summary.exceptions)
    has_unread_item = any(kind.is_nameless for kind in kept.summary.kinds)
    return not (kept.header.unknown_fields or has_unread_exception or has_unread_item)


def describe_fields(names: Iterable[str]) -> str:
    quoted = " and ".join(f'"{name}"' for name in names)
    return f"the reply has {quoted} beside the report, which the Code does not have"


@dataclass(frozen=True)
class Identity:
    """What is known of the account that a reply is for."""

    ids: Collection[str] = ()  # that it sends as its customer ID
    held: Sequence[Summary] = ()  # of its replies with usage that count
    other_ids: Collection[str] = ()  # of the provider's other accounts and members, in plain spelling
    other_names: Container[str] = ()  # of its fellow members, in plain spelling

    def as_member(self, member: Member, listed: Sequence[Member], consortium_id: str) -> Self:
        own_names = _plain_set(fellow.name for fellow in listed if fellow.customer_id == member.customer_id)
        ids = _plain_set([consortium_id, *(fellow.customer_id for fellow in listed)])
        names = _plain_set(fellow.name for fellow in listed) - own_names
        return replace(self, other_ids=ids.union(self.other_ids), other_names=names)

    @cached_property
    def held_ids(self) -> set[str]:
        return _plain_set(text for summary in self.held for text in summary.customer_ids | summary.public_ids)

    @cached_property
    def held_names(self) -> set[str]:
        return _plain_set(summary.institution for summary in self.held)


UNKNOWN_IDENTITY = Identity()


class Claim:
    """Whom a reply's header names, beside the account."""

    def __init__(self, summary: Summary, identity: Identity) -> None:
        self.identity = identity
        self.name = plain(summary.institution)
        self.customer_ids = _plain_set(summary.customer_ids)
        self.own_ids = _plain_set(identity.ids)
        self.unsent_ids = (self.customer_ids | _plain_set(summary.public_ids)) - self.own_ids
        self.has_own_id = not self.customer_ids.isdisjoint(self.own_ids)
        self.has_held_id = not self.unsent_ids.isdisjoint(identity.held_ids)
        self.has_other_name = bool(self.name and identity.held_names and self.name not in identity.held_names)
        # A namespace's ID comes with and without the namespace, and both then stand for one.
        self.unsent_ids -= {
            plain(text) for text in summary.customer_ids if plain(text.partition(":")[2]) in self.own_ids
        }

    def is_global(self) -> bool:
        return THE_WORLD not in self.own_ids and (THE_WORLD in self.customer_ids or self.name == _THE_WORLD)

    def is_another_accounts(self) -> bool:
        if self.has_own_id or self.has_held_id:
            return False
        return self.name in self.identity.other_names or any(
            text in self.identity.other_ids for text in self.customer_ids
        )

    def is_another_institutions(self) -> bool:
        """A provider may echo the customer ID whatever it sends, so that ID does not outweigh all the others."""
        if self.has_held_id or not self.identity.held:
            return False
        has_other_ids = bool(self.unsent_ids and self.identity.held_ids - self.own_ids)
        if self.has_own_id:
            return has_other_ids and self.has_other_name
        return has_other_ids or self.has_other_name

    def is_unconfirmed(self) -> bool:
        """Providers often put an ID of their own there, so this alone proves nothing."""
        return bool(self.customer_ids) and not (self.has_own_id or self.has_held_id)


class Belief(Enum):
    BELIEVED = auto()
    NAMED = auto()  # It counts, and the librarian is told once whom it names.
    HELD_BACK = auto()
    REFUSED = auto()


class Check(NamedTuple):
    fits: Callable[[Claim], bool]
    of_reply: Belief
    whom: str


# The first row that fits decides. A file that any row fits is refused, since the librarian is at hand to overrule that.
OURS = (
    Check(Claim.is_global,               Belief.REFUSED,   "which stands for all customers together"),
    Check(Claim.is_another_accounts,     Belief.REFUSED,   "which is another account or member at this provider"),
    Check(Claim.is_another_institutions, Belief.HELD_BACK, "which is not the institution of this account's reports"),
    Check(Claim.is_unconfirmed,          Belief.NAMED,     "and not this account's customer ID"),
)  # fmt: skip


def belief_in(summary: Summary, identity: Identity) -> tuple[Belief, str]:
    """Also gives the reason, unless it is simply believed."""
    claim = Claim(summary, identity)
    for check in OURS:
        if check.fits(claim):
            return check.of_reply, f"header names {name_institution(summary)}, {check.whom}"
    return Belief.BELIEVED, ""


def check_ours(summary: Summary, identity: Identity) -> None:
    """Raises Refusal for a reply that is surely not this account's."""
    belief, reason = belief_in(summary, identity)
    if belief is Belief.REFUSED:
        raise Refusal(1000, f"The report's {reason}.")


def first_institution(deliveries: Iterable[NewDelivery], identity: Identity) -> str:
    """Whom an account's first report with usage names, where none of its IDs is the customer ID. Else it is empty."""
    for new in [] if identity.held else deliveries:
        for summary in new.delivery.summaries:
            if new.has_usage and belief_in(summary, identity)[0] is Belief.NAMED:
                return name_institution(summary)
    return ""


def name_institution(summary: Summary) -> str:
    name, ids = summary.institution, summary.customer_ids or summary.public_ids
    if name and ids:
        return f'"{name}" ({min(ids, key=lambda text: (len(text), text))})'
    return f'"{name or min(ids, key=lambda text: (len(text), text), default="")}"'


def is_other_platform(own: Collection[str], held: Iterable[str]) -> bool:
    """Of a file. `held` are the platforms of the account's reports, and are read only until one is the file's."""
    own, has_any = _plain_set(own), False
    for platform in filter(None, held):
        if plain(platform) in own:
            return False
        has_any = True
    return has_any and bool(own)


# From a total of at least the first figure, a month must keep the second's share, and some usage.
COLLAPSES = ((10, 0.0), (100, 0.5))


def has_collapsed(old_total: int, new_total: int) -> bool:
    return any(old_total >= least and (not new_total or new_total < share * old_total) for least, share in COLLAPSES)
