"""The spyne application: one operation, GetReport."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

from spyne import Application, MethodContext, Service, rpc
from spyne.protocol.soap import Soap11
from spyne.server import ServerBase

from sushi_bridge.sushi.contract.models import Edition, messages
from sushi_bridge.sushi.namespaces import SUSHI_COUNTER
from sushi_bridge.sushi.requests import Call, read_call

T = TypeVar("T")


class _LenientSoap(Soap11):  # type: ignore[misc]
    """Reads SOAP 1.1 and 1.2 by local name. Spyne's own reading would turn a bad date into a Fault."""

    def create_in_document(self, ctx: Any, charset: str | None = None) -> None:
        ctx.in_document = read_call(ctx.in_string)

    def decompose_incoming_envelope(self, ctx: Any, message: object = None) -> None:
        ctx.method_request_string = f"{{{SUSHI_COUNTER}}}ReportRequest"

    def deserialize(self, ctx: Any, message: object) -> None:
        ctx.in_object = ctx.in_document


def _get_report(ctx: Any, call: Call) -> object:
    return ctx.udc(call)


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
    return Application([service], edition.namespace, edition.value, _LenientSoap(), Soap11())


class Dispatcher:
    def __init__(self) -> None:
        self._server = ServerBase(application(Edition.COUNTER_4))  # the lenient reader brings every edition here

    def dispatch(self, body: bytes, get_report: Callable[[Call], T]) -> T:
        """Raises Unreadable for a body that holds no ReportRequest."""
        start = MethodContext(self._server, MethodContext.SERVER)
        start.in_string = body
        (ctx,) = self._server.generate_contexts(start)
        ctx.udc = get_report
        self._server.get_in_object(ctx)
        self._server.get_out_object(ctx)
        if ctx.out_error:
            raise ctx.out_error
        return cast(T, ctx.out_object[0])
