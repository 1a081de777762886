"""A baseline: json and spyne's own objects and serializer, on the gateway's server."""

from datetime import date

import sushi_bridge.formats.sushi.contract  # noqa: F401 (it makes spyne importable)
from plain_counts import REPORTS, fetch, identifiers, name_of, performances, periods
from sushi_bridge.formats.sushi.namespaces import COUNTER, SUSHI, SUSHI_COUNTER
from sushi_bridge.web.server import Server

# isort: split
from spyne import Application, ComplexModel, Date, Integer, Service, Unicode, XmlAttribute, rpc
from spyne.protocol.soap import Soap11
from spyne.server.wsgi import WsgiApplication


def model(namespace: str, name: str, /, **members: type) -> type:
    return type(ComplexModel)(name, (ComplexModel,), {"__namespace__": namespace, "_type_info": list(members.items())})


def many(kind: type) -> type:
    return kind.customize(max_occurs="unbounded")


Party = model(SUSHI, "Party", ID=Unicode, Name=Unicode, Email=Unicode)
Filters = model(SUSHI, "Filters", UsageDateRange=model(SUSHI, "Range", Begin=Date, End=Date))
Definition = model(SUSHI, "Definition", Filters=Filters, Name=XmlAttribute(Unicode), Release=XmlAttribute(Unicode))
ECHOED = {"Requestor": Party, "CustomerReference": Party, "ReportDefinition": Definition}
Period = model(COUNTER, "Period", Begin=Date, End=Date)
Instance = model(COUNTER, "Instance", MetricType=Unicode, Count=Integer)
Performance = model(COUNTER, "Performance", Period=Period, Category=Unicode, Instance=many(Instance))
Identifier = model(COUNTER, "Identifier", Type=Unicode, Value=Unicode)
TEXTS = dict.fromkeys(("ItemPlatform", "ItemPublisher", "ItemName", "ItemDataType"), Unicode)
Item = model(COUNTER, "Item", ItemIdentifier=many(Identifier), **TEXTS, ItemPerformance=many(Performance))
Customer = model(COUNTER, "Customer", ID=Unicode, ReportItems=many(Item))
Report = model(COUNTER, "Report", Customer=Customer)
Reports = model(COUNTER, "Reports", Report=Report)
Request, Response = model(SUSHI, "Request", **ECHOED), model(SUSHI_COUNTER, "Response", **ECHOED, Report=Reports)


def item_of(source: dict, report: str, months: dict[str, tuple[str, str]]) -> object:
    return Item(
        ItemIdentifier=[Identifier(Type=kind, Value=value) for kind, value in identifiers(source)],
        ItemPlatform=source["Platform"],
        ItemPublisher=source["Publisher"],
        ItemName=name_of(source),
        ItemDataType=REPORTS[report][1],
        ItemPerformance=[
            Performance(
                Period=Period(Begin=date.fromisoformat(first), End=date.fromisoformat(last)),
                Category=category,
                Instance=[Instance(MetricType=metric, Count=count) for metric, count in counts],
            )
            for _, (first, last), category, counts in performances(source, report, months)
        ],
    )


class Sushi(Service):
    @rpc(
        Request,
        _returns=Response,
        _body_style="bare",
        _in_message_name="ReportRequest",
        _out_message_name="ReportResponse",
    )
    def GetReport(self, asked: object) -> object:
        dates, customer_id = asked.ReportDefinition.Filters.UsageDateRange, asked.CustomerReference.ID
        begin, end = str(dates.Begin), str(dates.End)
        months = periods(begin, end)
        items = [
            item_of(each, asked.ReportDefinition.Name, months)
            for each in fetch(customer_id, "JR1", begin, end)["Report_Items"]
        ]
        report = Reports(Report=Report(Customer=Customer(ID=customer_id, ReportItems=items)))
        return Response(**{name: getattr(asked, name) for name in ECHOED}, Report=report)


if __name__ == "__main__":
    application = Application([Sushi], SUSHI_COUNTER, in_protocol=Soap11(), out_protocol=Soap11())
    server = Server(WsgiApplication(application), "127.0.0.1", 0, threads=16)
    print(f"{server.url}/sushi/p", flush=True)
    server.run()
