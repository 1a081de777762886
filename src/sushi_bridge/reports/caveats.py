"""Legacy counts that Release 5 only comes near. The manual and `compare` both quote these."""

from typing import NamedTuple

from sushi_bridge.standard.vocabulary import words

SAME_VIEWS = "Result clicks and record views are one figure: never add them"
FEDERATED = "Federated searches are inside search_reg"
CHAPTERS = "Release 5.1 has no Section_Type and counts a whole-book download once for each chapter"
BOOK_SESSIONS = "Counts sessions in which a book was used, whole or by chapter"
OPEN = "Release 5.1's Open is wider than gold open access"


class Caveat(NamedTuple):
    reports: frozenset[str]
    metrics: frozenset[str]
    text: str
    releases: frozenset[str] = words("5 5.1")  # of the JSON


CAVEATS = (
    Caveat(words("DB1 PR1 CR2"), words("result_click record_view"), SAME_VIEWS),
    Caveat(words("PR1 DB3"), words("search_reg"), FEDERATED),
    Caveat(words("BR2 TR1 CR1"), words("ft_total"), CHAPTERS, words("5.1")),
    Caveat(words("BR1 BR7"), words("ft_total"), BOOK_SESSIONS),
    Caveat(words("JR1GOA"), words("ft_total"), OPEN, words("5.1")),
)
