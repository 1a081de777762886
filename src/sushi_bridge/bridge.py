"""One request, from end to end."""

import logging
import traceback
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, date, datetime

from sushi_bridge.config import Config
from sushi_bridge.harvest.provider import Provider, Visit
from sushi_bridge.model import limits
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Answer, Reply
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.recipes import Recipe, find_recipe
from sushi_bridge.translation.translate import AskPlainly, translate

log = logging.getLogger(__name__)


class Bridge:
    def __init__(self, config: Config, today: Callable[[], date] = lambda: datetime.now(UTC).date()) -> None:
        self.providers = {name: Provider(each, config.harvest) for name, each in config.providers.items()}
        self._today = today

    def answer(self, provider_name: str, request: ReportRequest) -> Answer:
        """Never raises: whatever goes wrong becomes the answer's one notice."""
        provider = self.providers.get(provider_name)
        secrets: list[str] = []
        try:
            if not provider:
                raise Refusal(1030, f'The URL names no configured provider: "{provider_name}".')
            _check_complete(request)
            secrets += [request.requestor_id, provider.settings.api_key, provider.settings.requestor_id]
            recipe = find_recipe(request.report, request.release)
            request = replace(request, report=recipe.name)  # pycounter finds no rows under "jr1"
            answer = self._harvest(provider.visit(request.customer_id, request.requestor_id), request, recipe, secrets)
        except Refusal as refusal:
            answer = Answer(request, [refusal.notice])
        except Exception:
            log.error("%s", mask(traceback.format_exc(), secrets))
            answer = Answer(request, [Notice(1000, "The gateway failed unexpectedly; its log has the cause.")])
        notices = [*answer.notices, *(_unapplied_options(request) if answer.report else [])]
        answer = replace(answer, notices=[_without_secrets(notice, secrets) for notice in notices])
        _log(provider_name, answer)
        return answer

    def _harvest(self, visit: Visit, request: ReportRequest, recipe: Recipe, secrets: list[str]) -> Answer:
        today = self._today()
        months = request.months().ended_before(today)
        if not months:
            raise Refusal(3031, f"Not ready: {request.months()} (not over on {today}).")

        def ask(query: Query) -> Answer:
            reply = visit.report(query)
            _check_report_id(reply, query)
            for exception in reply.exceptions:
                if exception.code == 0:
                    log.info("%r", mask(str(exception), secrets))
            return translate(request, recipe, query, reply, today, lambda: visit.window(query.source))

        try:
            return ask(recipe.query(months))
        except AskPlainly:
            return ask(Query(recipe.source, months))


def _check_complete(request: ReportRequest) -> None:
    required = {
        "CustomerReference/ID": request.customer_id,
        "the report's Name": request.report,
        "Begin": request.begin,
        "End": request.end,
    }
    if missing := [name for name, value in required.items() if not value]:
        raise Refusal(1030, f"The request lacks {' and '.join(missing)}.")
    if max(len(request.customer_id), len(request.requestor_id)) > limits.ID_CHARACTERS:
        raise Refusal(1030, f"An ID in the request is longer than {limits.ID_CHARACTERS} characters.")


def _check_report_id(reply: Reply, query: Query) -> None:
    """A saved Standard View may be converted, but one sent in place of the full report is a failure."""
    if reply.header and reply.header.report_id not in ("", query.source):
        usable_header(reply)
        raise Refusal(1000, f"The provider was asked for {query.source} and sent {reply.header.report_id}.")


def _unapplied_options(request: ReportRequest) -> list[Notice]:
    names = ", ".join(f'{option.element} "{option.name}"' for option in request.options)
    return [Notice(3050, f"Not applied: {names}.")] if names else []


def _without_secrets(notice: Notice, secrets: Iterable[str]) -> Notice:
    help_url = notice.help_url if mask(notice.help_url, secrets) == notice.help_url else ""
    return Notice(notice.number, mask(notice.data, secrets), help_url)


def _log(provider_name: str, answer: Answer) -> None:
    request = answer.request
    lines = sum(len(customer.lines) for customer in answer.report.customers) if answer.report else None
    log.info(
        "provider=%.80r report=%.20r begin=%.40r end=%.40r lines=%s exceptions=%.1000r",
        *(provider_name, request.report, request.begin, request.end, lines),
        [f"{notice.number} {notice.data}" for notice in answer.notices],
    )
