"""Requests to copy."""

import shlex
from dataclasses import dataclass
from urllib.parse import urlencode

from sushi_bridge.formats.sushi import namespaces as ns
from sushi_bridge.model.months import MonthRange


@dataclass(frozen=True)
class Examples:
    root: str
    window: MonthRange

    @property
    def _months(self) -> MonthRange:
        return MonthRange(self.window.last.plus(-3), self.window.last.plus(-1))

    def json(self, customer: str, path: str = "/counter/r51") -> str:
        query = {"customer_id": customer, "begin_date": self._months.first, "end_date": self._months.last}
        query["attributes_to_show"] = "Access_Method"  # `convert` and `compare` must tell text mining apart
        return f"{self.root}{path}/reports/tr?{urlencode(query)}"

    def fetch(self, customer: str) -> str:
        dates = ["--begin", str(self._months.first), "--end", str(self._months.last)]
        return shlex.join(
            ["sushi-bridge", "fetch", f"{self.root}/sushi", "--report", "JR1", *dates, "--customer-id", customer]
        )

    def curl(self) -> str:
        return f"""curl {shlex.quote(f"{self.root}/sushi")} -H 'Content-Type: text/xml' \\
  -H 'SOAPAction: "SushiService:GetReportIn"' -d '
<soap:Envelope xmlns:soap="{ns.SOAP_11}"><soap:Body>
 <c:ReportRequest xmlns:c="{ns.SUSHI_COUNTER}" xmlns="{ns.SUSHI}">
  <Requestor><ID>anyone</ID><Name/><Email/></Requestor>
  <CustomerReference><ID>demo</ID></CustomerReference>
  <ReportDefinition Name="JR1" Release="4"><Filters><UsageDateRange>
   <Begin>{self._months.first.first_day}</Begin><End>{self._months.last.last_day}</End>
  </UsageDateRange></Filters></ReportDefinition>
 </c:ReportRequest>
</soap:Body></soap:Envelope>'"""
