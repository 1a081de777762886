"""What both protocols do with a request and its reply."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, TypeVar

from flask import Response, g, request
from werkzeug.wsgi import wrap_file

from sushi_bridge.mock import shapes
from sushi_bridge.mock.credentials import Challenge
from sushi_bridge.mock.journal import Visit
from sushi_bridge.mock.provider import Staged
from sushi_bridge.mock.scenarios import Scenario
from sushi_bridge.model.notices import Refusal
from sushi_bridge.model.text import fold
from sushi_bridge.model.vocabulary import Release

T = TypeVar("T")

_CHUNK_BYTES = 2**16


def start_visit(face: Release | Literal["SOAP"]) -> Visit:
    """With what HTTP itself tells. The application records it in the journal."""
    visit = g.visit = Visit(face, address=request.remote_addr or "", platform=request.args.get("platform", ""))
    visit.credentials = {name: request.args.get(name, "") for name in ("requestor_id", "api_key")}
    if (login := request.authorization) and login.type == "basic":
        visit.credentials["basic"] = f"{login.username}:{login.password}"
        visit.secrets.append(login.password or "")
    return visit


def note_refusal(visit: Visit, refusal: Refusal, response: Response) -> Response:
    visit.exceptions = [refusal.notice.number]
    if not isinstance(refusal, Staged):
        visit.blame([refusal.notice])
    if isinstance(refusal, Challenge):
        response.status_code = 401
        response.headers["WWW-Authenticate"] = 'Basic realm="mock"'
    return response


def finish(scenario: Scenario, response: Response) -> Response:
    shapes.reshape(scenario.shape, response)
    response.status_code = scenario.status or response.status_code
    return response


def own_file(scenario: Scenario, visit: Visit) -> str | None:
    names = {fold(name): path for name, path in scenario.files.items()}
    return names.get(fold(f"r{visit.face.replace('.', '')}/{visit.report}")) or names.get(fold(visit.report))


def send_own_file(scenario: Scenario, visit: Visit, content_type: str) -> Response:
    """Byte for byte. Never a generated report in its place, which could be taken for the user's own numbers."""
    if not (path := own_file(scenario, visit)):
        raise Refusal(3000, f"This customer has files only for {', '.join(scenario.files)}.")
    try:
        file = Path(path).open("rb")  # noqa: SIM115 (the server closes it)
    except OSError as error:
        raise Staged(1000, f"{Path(path).name}: {error.strerror}") from None
    return Response(wrap_file(request.environ, file), content_type=content_type, direct_passthrough=True)


def unless_empty(values: Iterable[T]) -> Iterator[T] | None:
    rest = iter(values)
    first = next(rest, None)
    return None if first is None else chain([first], rest)


def in_chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The server sends each piece on its own, which is slow for small ones."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        size += len(piece)
        if size >= _CHUNK_BYTES:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)
