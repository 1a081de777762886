"""What is recorded of a request. All its text is masked."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from sushi_bridge.model.notices import Notice

Outcome = Literal["report", "warning", "queued", "error", "fault"]
NO_USAGE = "no usage"  # SUSHI sends 3030 as an Error, but to a librarian it is an answer.
OUTCOMES = ("report", NO_USAGE, "warning", "queued", "error", "fault")  # as the console shows them
MONTHS_MARK = ", for "  # in the label of a reply that gave only some months of an answer


class ProviderCall(Struct, frozen=True):
    url: str
    started_at: float
    seconds: float
    status: int = 0  # 0 where no reply came
    size: int = 0
    excerpt: str = ""  # the start of the reply, or why none came


class Exchange(Struct, frozen=True):
    id: str
    at: float
    seconds: float
    provider: str  # "" where the URL names none that is configured
    client: str
    account: str
    report: str
    months: str
    outcome: Outcome
    number: int  # of the first notice, or 0
    lines: int

    @property
    def shown_outcome(self) -> str:
        if self.outcome == "error" and self.number == 3030:
            return NO_USAGE
        return self.outcome


class Details(Struct, frozen=True):
    address: str
    decisions: Sequence[tuple[float, str]]  # each with the seconds since the request came
    notices: Sequence[Notice]
    calls: Sequence[ProviderCall]
    replies: Sequence[tuple[str, str]]  # a label and the ID of each reply that the answer was made from
    request: bytes
    answer: Sequence[bytes]  # in deflate blocks that each stand alone
    answer_size: int
    answer_is_whole: bool
