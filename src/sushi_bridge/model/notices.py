"""SUSHI Exceptions, called notices here to tell them from Python's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from sushi_bridge.model.text import mask

# The Code of Practice fixes these texts: appendix F of Release 5, appendix D of Release 5.1.
MESSAGES = {
    1000: "Service Not Available",
    1010: "Service Busy",
    1011: "Report Queued for Processing",
    1020: "Client has made too many requests",
    1030: "Insufficient Information to Process Request",
    2000: "Requestor Not Authorized to Access Service",
    2010: "Requestor is Not Authorized to Access Usage for Institution",
    2011: "Global Reports Not Supported",
    2020: "APIKey Invalid",
    2030: "IP Address Not Authorized to Access Service",
    3000: "Report Not Supported",
    3010: "Report Version Not Supported",
    3020: "Invalid Date Arguments",
    3030: "No Usage Available for Requested Dates",
    3031: "Usage Not Ready for Requested Dates",
    3032: "Usage No Longer Available for Requested Dates",
    3040: "Partial Data Returned",
    3050: "Parameter Not Recognized in this Context",
    3060: "Invalid ReportFilter Value",
    3061: "Incongruous ReportFilter Value",
    3062: "Invalid ReportAttribute Value",
    3063: "Components Not Supported",
}
INCOMPLETE = (3031, 3032, 3040)  # beside a report, these say that it lacks something
BY_STATUS = {202: 1011, 400: 1030, 401: 2000, 403: 2010, 404: 3000, 429: 1020, 503: 1010}  # HTTP's
BUSY = (1010, 1011, 1020)
RETRIED = (1000, *BUSY)
REFUSED_CREDENTIALS = (2000, 2010, 2011, 2020, 2030)


@dataclass(frozen=True)
class Notice:
    """What the bridge tells a client. Its severity depends on whether a report goes with it."""

    number: int
    data: str = ""
    help_url: str = ""
    queued: bool = False  # a retry is pending, so the client may be told to ask again
    own_message: str = ""  # for a number below 1000 that is the bridge's and not a provider's

    @property
    def message(self) -> str:
        # Never the provider's words: CORAL discards a good report if this holds "error".
        return self.own_message or MESSAGES.get(self.number, "Provider Notice")

    def __str__(self) -> str:
        return f"{self.number} {self.message}. {self.data}"

    def led_by(self, words: str) -> Self:
        return replace(self, data=f"{words} {self.data}")

    def without(self, secrets: Sequence[str]) -> Self:
        return replace(self, data=mask(self.data, secrets), help_url=_safe_url(self.help_url, secrets))


def _safe_url(url: str, secrets: Sequence[str]) -> str:
    """A URL with a masked part would lead nowhere, so one that holds a secret is dropped."""
    return url if mask(url, secrets) == url else ""


UNEXPECTED = Notice(1000, "The gateway failed unexpectedly; its log has the cause.")


class Refusal(Exception):
    """No report can be given, and this notice says why."""

    def __init__(self, number: int, data: str, help_url: str = "", *, queued: bool = False) -> None:
        super().__init__(f"{number}: {data}")
        self.notice = Notice(number, data, help_url, queued)

    @classmethod
    def of(cls, notice: Notice) -> Self:
        return cls(notice.number, notice.data, notice.help_url, queued=notice.queued)


class UnreadableItem(Refusal):
    """Items are decoded late, so this comes from a reply that seemed whole."""


class TotalsOnly(Refusal):
    def __init__(self) -> None:
        super().__init__(1000, "The provider sent totals instead of monthly counts.")


@dataclass(frozen=True)
class ProviderException:
    """An exception as a provider sent it. Its severity is not kept, since providers get it wrong."""

    code: int | None
    message: str = ""
    data: str = ""
    help_url: str = ""

    def without(self, secrets: Sequence[str]) -> Self:
        message, data = mask(self.message, secrets), mask(self.data, secrets)
        return replace(self, message=message, data=data, help_url=_safe_url(self.help_url, secrets))

    def __str__(self) -> str:
        words = ": ".join(part for part in (self.message, self.data) if part)
        code = "an exception with no code" if self.code is None else self.code
        return f'The provider sent {code} "{words}".' if words else f"The provider sent {code}."
