"""Each rule of believing, with the seed of a history that needs it, and what to patch in order to take it out."""

from sushi_bridge.admin import imports
from sushi_bridge.config import Config
from sushi_bridge.harvest.harvester import Harvester
from sushi_bridge.intake import replies
from sushi_bridge.months import believing, copies, releases, rules


def without(module, name, row):
    table = getattr(module, name)
    return module, name, table[:row] + table[row + 1 :]


def not_among_rules(row):
    return without(rules, "RULES", rules.RULES.index(rules.NO_ZERO[row]))


def nothing(*_):
    return None


REMOVALS = {
    "empty with an unknown field": (8, (replies, "check_understood", nothing)),
    "usage with an unknown field": (491, without(rules, "WHOLE", 4)),
    "empty with 3031": (38960, not_among_rules(0)),
    "empty with 3032": (239201, not_among_rules(1)),
    "file with no rows": (973, not_among_rules(2)),
    "zero with an unknown field": (510, not_among_rules(3)),
    "unreadable exception": (24605, not_among_rules(4)),
    "empty view": (523, (copies, "doubt_of_view", nothing)),
    "asked again if not understood": (9882, (releases, "is_understood", lambda kept: True)),
    "ask inside the window": (385, (releases.Judge, "months_to_ask_again", nothing)),
    "the world": (510, without(believing, "OURS", 0)),
    "another account": (484, without(believing, "OURS", 1)),
    "another institution": (28, without(believing, "OURS", 2)),
    "unconfirmed": (83, without(believing, "OURS", 3)),
    "another platform": (973, (imports, "is_other_platform", nothing)),
    "twins": (370, (Config, "twins", frozenset())),
    "early End_Date": (903, without(rules, "WHOLE", 1)),
    "short period": (1229, without(rules, "WHOLE", 2)),
    "not yet listed": (2822, without(rules, "WHOLE", 3)),
    "provisional": (5433, (copies, "final_from", lambda month: 0)),
    "placeholder": (44, (rules, "_is_placeholder", nothing)),
    "former members": (619, (Harvester, "former_members", lambda *_: {})),
    "fall to zero": (519, without(believing, "COLLAPSES", 0)),
    "fall by half": (24557, without(believing, "COLLAPSES", 1)),
    "identifiers": (2802, (copies.ReportCopy, "is_barer_than", nothing)),
}
