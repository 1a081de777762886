"""Whose report it is, and when it has collapsed."""

import pytest
from deliveries import sent
from msgspec.structs import replace

from sushi_bridge.model.usage import Member
from sushi_bridge.months.believing import Belief, Identity, belief_in, has_collapsed, is_other_platform

BELIEVED, NAMED, HELD_BACK, REFUSED = Belief
WORLD = "0000000000000000"


def header(name="", *customer_ids, public=()):
    (summary,) = sent({"2025-01": 1}).delivery.summaries
    return replace(summary, institution=name, customer_ids=frozenset(customer_ids), public_ids=frozenset(public))


NEW = Identity(["C-1"], other_ids={"c1", "c2"})
KNOWN = Identity(["C-1"], [header("Lakeside", "org-1", public=["ror-1"])], {"c1", "c2"})
KNOWN_BY_NAME = Identity(["C-1"], [header("Lakeside")])
MEMBERS = [Member("m-1", "Abbey"), Member("m-2", "Brook"), Member("m-3", "Abbey")]
MEMBER = Identity(["m-1"]).as_member(MEMBERS[0], MEMBERS, "union")


@pytest.mark.parametrize(
    ("identity", "named", "expected"),
    [
        # The global customer
        (NEW, header("All", WORLD), REFUSED),
        (NEW, header("the world", "C-1"), REFUSED),
        (Identity([WORLD]), header("The World", WORLD), BELIEVED),
        # Another account or member
        (NEW, header("Law School", "c 2"), REFUSED),
        (NEW, header("Lakeside", "C-1", "C-2"), BELIEVED),
        (KNOWN, header("Lakeside", "org-1", "C-2"), BELIEVED),
        (MEMBER, header("Brook", "m-2"), REFUSED),
        (MEMBER, header("Brook"), REFUSED),
        (MEMBER, header("The Union", "union"), REFUSED),
        (MEMBER, header("Abbey"), BELIEVED),
        # Another institution
        (KNOWN, header("Rival", "org-2"), HELD_BACK),
        (KNOWN, header("Lakeside", "org-2"), HELD_BACK),
        (KNOWN, header("Rival"), HELD_BACK),
        (KNOWN, header("Rival", "C-1", "org-2"), HELD_BACK),
        (KNOWN, header("Renamed", "org-1"), BELIEVED),
        (KNOWN, header("Renamed", "org-2", public=["ror-1"]), BELIEVED),
        (KNOWN, header("Renamed", "C-1"), BELIEVED),
        (KNOWN, header("Lakeside", "C-1", "org-2"), BELIEVED),
        (KNOWN, header(), BELIEVED),
        (KNOWN_BY_NAME, header("LAKESIDE."), BELIEVED),
        (KNOWN_BY_NAME, header("Rival"), HELD_BACK),
        # The first report
        (NEW, header("Lakeside", "org-1"), NAMED),
        (NEW, header("Lakeside", "c 1"), BELIEVED),
        (NEW, header("Lakeside", public=["ror-1"]), BELIEVED),
    ],
)
def test_ours(identity, named, expected):
    belief, reason = belief_in(named, identity)
    assert belief is expected
    assert reason == "" if belief is BELIEVED else named.institution in reason


@pytest.mark.parametrize(
    ("own", "held", "expected"),
    [
        (["Marine"], ["Site"], True),
        (["Marine", "SITE"], ["Other", "Site"], False),
        (["Marine"], [], False),
        (["Marine"], [""], False),
        ([], ["Site"], False),
    ],
)
def test_another_platform(own, held, expected):
    assert is_other_platform(own, held) is expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(9, 0, False), (10, 0, True), (99, 1, False), (100, 50, False), (100, 49, True), (101, 50, True), (0, 0, False)],
)
def test_collapse(old, new, expected):
    assert has_collapsed(old, new) is expected
