"""The gateway's URLs."""

import logging
import traceback
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from tempfile import SpooledTemporaryFile
from urllib.parse import urlencode

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge
from werkzeug.wsgi import wrap_file

from sushi_bridge.bridge import Bridge
from sushi_bridge.model import limits
from sushi_bridge.model.notices import Notice
from sushi_bridge.model.usage import Answer
from sushi_bridge.sushi.contract.documents import wsdl
from sushi_bridge.sushi.contract.models import Edition
from sushi_bridge.sushi.contract.service import Dispatcher
from sushi_bridge.sushi.namespaces import SOAP_11
from sushi_bridge.sushi.parsing import Unreadable
from sushi_bridge.sushi.requests import Call, Dialect
from sushi_bridge.sushi.responses import write_fault, write_response

_EDITIONS = {"4": Edition.COUNTER_4, "3": Edition.COUNTER_3, "2": Edition.SUSHI_10, "1": Edition.SUSHI_10}
_SPOOL_BYTES = 4 * 2**20

log = logging.getLogger(__name__)


def create_app(bridge: Bridge) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = limits.REQUEST_BYTES
    app.url_map.merge_slashes = False  # its redirect is an HTML page
    dispatcher = Dispatcher()

    @app.get("/healthz")
    def health() -> Response:
        return _plain("ok", 200)

    @app.get("/sushi", defaults={"name": ""}, strict_slashes=False)
    @app.get("/sushi/<name>", strict_slashes=False)
    def describe(name: str) -> Response:
        if not bridge.config().provider_named(name):
            return _plain("This URL names no configured provider.", 404)
        if "wsdl" not in map(str.lower, request.args):
            return _plain("POST a SUSHI ReportRequest to this URL, or add ?wsdl for its description.", 200)
        edition = _EDITIONS.get(request.args.get("release", "4"))
        if not edition:
            return _plain("Expected release=4, release=3 or, for SUSHI 1.0, release=2.", 404)
        # Clients post to this address, so it keeps the profile.
        query = f"?{urlencode({'profile': _profile()})}" if _profile() else ""
        address = (
            (bridge.config().server.public_url or request.url_root).rstrip("/") + f"/sushi/{name}".rstrip("/") + query
        )
        return Response(wsdl(address, edition), content_type="text/xml; charset=utf-8")

    @app.post("/", defaults={"path": ""})
    @app.post("/<path:path>")
    def get_report(path: str) -> Response:
        """On every path, so that a mistyped URL gets an Exception: CORAL takes anything else for success."""
        folder, _, name = path.rstrip("/").partition("/")

        def answer(call: Call) -> Response:
            found = bridge.answer(name if folder == "sushi" else f"/{path}", call.request, _profile())
            return _respond(call, found, bridge.clock())

        try:
            return dispatcher.dispatch(request.get_data(), answer)
        except RequestEntityTooLarge:
            return _fault(Unreadable(f"The request is larger than the limit of {limits.REQUEST_BYTES} bytes."))
        except Unreadable as unreadable:
            return _fault(unreadable)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Response:
        if error.code in (404, 405):
            return _plain("Nothing is here. The gateway answers at /sushi/NAME and /healthz.", 404)
        return _plain(error.name, error.code or 500)

    @app.errorhandler(Exception)
    def fail(error: Exception) -> Response:
        # Without the message, which might quote the request.
        log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        fault = write_fault("The gateway failed unexpectedly; its log has the cause.", SOAP_11, by_client=False)
        return Response(fault, 500, content_type=Dialect().content_type)

    return app


def _profile() -> str:
    return ",".join(request.args.getlist("profile"))


def _plain(text: str, status: int) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")


def _fault(unreadable: Unreadable) -> Response:
    status = 500 if unreadable.soap == SOAP_11 else 400  # as each version's HTTP binding demands
    fault = write_fault(str(unreadable), unreadable.soap)
    return Response(fault, status, content_type=Dialect(unreadable.soap).content_type)


def _respond(call: Call, answer: Answer, now_seconds: float) -> Response:
    now = datetime.fromtimestamp(now_seconds, UTC)
    try:
        response = _spooled(write_response(answer, call.dialect, now))
    except OSError as error:
        failure = Notice(1000, f"The gateway could not write the report to its temporary folder: {error.strerror}.")
        log.error("%s", failure.data)
        response = _spooled(write_response(replace(answer, notices=[failure], report=None), call.dialect, now))
    response.content_type = call.dialect.content_type
    return response


def _spooled(chunks: Iterable[bytes]) -> Response:
    """Written in full before the first byte is sent: a failure in mid-stream would be a 200 with a cut body."""
    spool = SpooledTemporaryFile(_SPOOL_BYTES, buffering=2**18)  # noqa: SIM115 (the server closes it)
    for chunk in chunks:
        spool.write(chunk)
    length = spool.tell()
    spool.seek(0)
    body = wrap_file(request.environ, spool, 2**18)
    return Response(body, headers={"Content-Length": str(length)}, direct_passthrough=True)
