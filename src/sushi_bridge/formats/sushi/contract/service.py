"""The spyne application from which the schemas are generated. It has one operation, and serves no request."""

from functools import cache
from typing import Any

from spyne import Application, Service, rpc
from spyne.protocol.soap import Soap11

from sushi_bridge.formats.sushi.contract.models import Edition, messages


def _get_report(ctx: Any, request: Any) -> None:
    """Spyne needs a function to hang the operation's messages on."""


@cache
def application(edition: Edition) -> Any:
    request, response = messages(edition)
    operation = rpc(
        request,
        _returns=response,
        _body_style="bare",
        _in_message_name="ReportRequest",
        _out_message_name="ReportResponse",
    )(_get_report)
    service = type(Service)("SushiService", (Service,), {"GetReport": operation})
    return Application([service], edition.namespace, edition.value, Soap11(), Soap11())
