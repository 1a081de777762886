"""The Exceptions, from appendix F of Release 5 and appendix D of Release 5.1."""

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
    3070: "Required ReportFilter Missing",
}
CODES = {"5": MESSAGES.keys() - {2011, 3063}, "5.1": MESSAGES.keys() - {2030, 3000, 3010}}
# These exceptions come alone, under these HTTP statuses. The others go in a report's header, under 200.
STATUSES = {
    **{1000: 503, 1010: 503, 1011: 202, 1020: 429, 1030: 400, 2000: 401, 2010: 403},
    **{2011: 403, 2020: 401, 2030: 401, 3000: 404, 3010: 404, 3020: 400},
}
NO_USAGE = (3030, 3031, 3032)
IGNORED_PARAMETER = (3050, 3060, 3061, 3062, 3063)
EXPLAINED_IN_DATA = (1020, 2030, 3031, 3032, 3040, 3050, 3060, 3062, 3070)


def severities(code: int) -> tuple[str, ...]:
    """What Release 5 allows as the Severity of this exception, the usual one first."""
    if code == 0:
        return ("Info", "Debug")
    if code in (1000, 1010, 1020, 1030):
        return ("Fatal",)
    if 2000 <= code <= 3030:
        return ("Error",)
    if code in (3031, 3060, 3061, 3062, 3070):
        return ("Warning", "Error")
    return ("Warning",)
