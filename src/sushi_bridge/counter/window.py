"""Reading the months that a provider holds from its Release 5.1 list of reports."""

import msgspec

from sushi_bridge.counter import loose
from sushi_bridge.model import limits
from sushi_bridge.model.months import Month, MonthRange
from sushi_bridge.model.notices import Refusal


def read_windows(body: loose.Body) -> dict[str, MonthRange]:
    """By Report_ID. Empty if the list cannot be read: the calendar then stands in for it."""
    try:
        reports = loose.decode(loose.as_utf8(body)) if len(body) <= limits.HEADER_BYTES else None
    except (msgspec.DecodeError, UnicodeError, RecursionError, Refusal):
        return {}
    windows = {}
    for report in map(loose.fields, loose.listed(reports)):
        first = Month.read(loose.text(report.get("firstmonthavailable")))
        last = Month.read(loose.text(report.get("lastmonthavailable")))
        if first and last and first <= last:
            windows[loose.text(report.get("reportid")).upper()] = MonthRange(first, last)
    return windows
