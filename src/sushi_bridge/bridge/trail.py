"""What is noted while a request is answered."""

import time
from dataclasses import dataclass, field
from secrets import token_hex

from sushi_bridge.model.exchange import ProviderCall


@dataclass
class Trail:
    at: float
    id: str = field(default_factory=lambda: token_hex(8))
    start: float = field(default_factory=time.monotonic)
    provider: str = ""
    client: str = ""
    is_fault: bool = False
    is_worth_keeping: bool = True
    secrets: list[str] = field(default_factory=list, repr=False)
    secrets_in_report: set[str] = field(default_factory=set, repr=False)  # those that its items may hold
    secret_ids: set[str] = field(default_factory=set, repr=False)  # customer IDs that are requestor IDs too
    decisions: list[tuple[float, str]] = field(default_factory=list)
    calls: list[ProviderCall] = field(default_factory=list)
    replies: list[tuple[str, str]] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    def note(self, decision: str) -> None:
        self.decisions.append((self.seconds, decision))
