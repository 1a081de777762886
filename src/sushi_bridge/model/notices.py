"""SUSHI Exceptions, called notices here to tell them from Python's."""

from dataclasses import dataclass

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
TOTALS = "The provider sent totals instead of monthly counts."
INCOMPLETE = (3031, 3032, 3040)  # beside a report, these say that it lacks something


@dataclass(frozen=True)
class Notice:
    """What the bridge tells a client. Its severity depends on whether a report goes with it."""

    number: int
    data: str = ""
    help_url: str = ""

    @property
    def message(self) -> str:
        # Never the provider's words: CORAL discards a good report if this holds "error".
        return MESSAGES.get(self.number, "Provider Notice")


class Refusal(Exception):
    """No report can be given, and this notice says why."""

    def __init__(self, number: int, data: str, help_url: str = "") -> None:
        super().__init__(f"{number}: {data}")
        self.notice = Notice(number, data, help_url)


@dataclass(frozen=True)
class ProviderException:
    """An exception as a provider sent it. Its severity is not kept, since providers get it wrong."""

    code: int | None
    message: str = ""
    data: str = ""
    help_url: str = ""

    def __str__(self) -> str:
        words = ": ".join(part for part in (self.message, self.data) if part)
        code = "an exception with no code" if self.code is None else self.code
        return f'The provider sent {code} "{words}".' if words else f"The provider sent {code}."
