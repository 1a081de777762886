"""Sending a ReportRequest with zeep."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import BytesIO
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from zeep import Client, Settings, Transport

from sushi_bridge.formats.sushi.contract.documents import EXAMPLE_ADDRESS, wsdl
from sushi_bridge.formats.sushi.namespaces import SERVICE
from sushi_bridge.formats.sushi.results import CHUNK_BYTES
from sushi_bridge.model.notices import Refusal, Unusable
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.providers.addresses import proxy_for

_BINDINGS = {"1.1": "SushiService", "1.2": "SushiServiceSoap12"}


class Unreachable(Unusable):
    def __init__(self, cause: object) -> None:
        super().__init__(f"cannot reach the service: {cause}")


class _ProxyAdapter(HTTPAdapter):
    """The proxy is chosen as for providers, so that a call to this machine stays on it."""

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        try:
            proxy = proxy_for(request.url or "", "")
        except Refusal as refusal:
            raise Unreachable(refusal.notice.data) from None
        options["proxies"] = {"all": proxy} if proxy else {}
        return super().send(request, *arguments, **options)


def get_report(url: str, request: ReportRequest, soap: str = "1.1", timeout: float = 120) -> tuple[int, bytes]:
    """The status and the raw response: zeep's objects for a large report would take minutes to build."""
    status, chunks = open_report(url, request, soap, timeout)
    return status, b"".join(chunks)


def open_report(url: str, request: ReportRequest, soap: str, timeout: float) -> tuple[int, Iterator[bytes]]:
    """The status, and the body as it arrives. Reading that may raise Unreachable too."""
    session = requests.Session()
    session.stream = True
    for scheme in ("http://", "https://"):
        session.mount(scheme, _ProxyAdapter())
    # The project's own WSDL, as many services serve none, or one that imports from niso.org.
    client = Client(
        BytesIO(wsdl(EXAMPLE_ADDRESS)),
        settings=Settings(raw_response=True),
        transport=Transport(session=session, operation_timeout=timeout),
    )
    service = client.create_service(f"{{{SERVICE}}}{_BINDINGS[soap]}", url)
    with _as_unreachable(timeout):
        response = service.GetReport(
            Requestor={
                "ID": request.requestor_id,
                "Name": request.requestor_name,
                "Email": request.requestor_email,
            },
            CustomerReference={"ID": request.customer_id},
            ReportDefinition={
                "Name": request.report,
                "Release": request.release,
                "Filters": {"UsageDateRange": {"Begin": request.first_day, "End": request.last_day}},
            },
            Created=datetime.now(UTC).replace(microsecond=0),
            ID=str(uuid.uuid4()),
        )
    return response.status_code, _body(response, timeout)


def _body(response: requests.Response, timeout: float) -> Iterator[bytes]:
    with response, _as_unreachable(timeout):
        yield from response.iter_content(CHUNK_BYTES)


@contextmanager
def _as_unreachable(timeout: float) -> Iterator[None]:
    try:
        yield
    except requests.Timeout:
        raise Unreachable(f"no answer within {timeout:g} seconds") from None
    except requests.RequestException as error:
        raise Unreachable(_root_cause(error)) from None


def _root_cause(error: BaseException) -> str:
    """The outer messages repeat the URL, which may hold a password."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
