"""Each rule of believing, with what to patch in order to take it out."""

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
    "empty with an unknown field": (replies, "check_understood", nothing),
    "usage with an unknown field": without(rules, "WHOLE", 4),
    "empty with 3031": not_among_rules(0),
    "empty with 3032": not_among_rules(1),
    "file with no rows": not_among_rules(2),
    "zero with an unknown field": not_among_rules(3),
    "unreadable exception": not_among_rules(4),
    "empty view": (copies, "doubt_of_view", nothing),
    "asked again if not understood": (releases, "is_understood", lambda kept: True),
    "ask inside the window": (releases.Judge, "months_to_ask_again", nothing),
    "the world": without(believing, "OURS", 0),
    "another account": without(believing, "OURS", 1),
    "another institution": without(believing, "OURS", 2),
    "unconfirmed": without(believing, "OURS", 3),
    "another platform": (imports, "is_other_platform", nothing),
    "twins": (Config, "twins", frozenset()),
    "early End_Date": without(rules, "WHOLE", 1),
    "short period": without(rules, "WHOLE", 2),
    "not yet listed": without(rules, "WHOLE", 3),
    "provisional": (copies, "final_from", lambda month: 0),
    "placeholder": (rules, "_is_placeholder", nothing),
    "former members": (Harvester, "former_members", lambda *_: {}),
    "fall to zero": without(believing, "COLLAPSES", 0),
    "fall by half": without(believing, "COLLAPSES", 1),
    "identifiers": (copies.ReportCopy, "is_barer_than", nothing),
}
