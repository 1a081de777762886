"""One request, from end to end."""

import logging
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

from sushi_bridge.config import Config
from sushi_bridge.harvest.provider import Provider, Visit
from sushi_bridge.model import limits, profiles
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.notices import Notice, Refusal
from sushi_bridge.model.profiles import Profile
from sushi_bridge.model.request import Query, ReportRequest
from sushi_bridge.model.text import mask
from sushi_bridge.model.usage import Answer, Member, Reply
from sushi_bridge.translation.catalogue import find_recipe
from sushi_bridge.translation.consortium import combine
from sushi_bridge.translation.exceptions import usable_header
from sushi_bridge.translation.fitting import fit_to_client
from sushi_bridge.translation.options import read_options
from sushi_bridge.translation.recipes import Recipe
from sushi_bridge.translation.translate import AskPlainly, translate

log = logging.getLogger(__name__)


class Bridge:
    def __init__(self, config: Config, today: Callable[[], date] = lambda: datetime.now(UTC).date()) -> None:
        self._config = config
        self._providers = {name: Provider(each, config.harvest) for name, each in config.providers.items()}
        self._today = today

    def provider(self, name: str) -> Provider | None:
        """A URL may leave out the name where there is only one."""
        if not name and len(self._providers) == 1:
            (name,) = self._providers
        return self._providers.get(name)

    def answer(self, provider_name: str, request: ReportRequest, profile: str = "") -> Answer:
        """Never raises: whatever goes wrong becomes the answer's one notice."""
        provider = self.provider(provider_name)
        secrets: list[str] = []
        chosen = frozenset[Profile]()
        try:
            if not provider:
                raise Refusal(1030, f'The URL names no configured provider: "{provider_name}".')
            settings = provider.settings
            chosen = _profiles(profile or settings.profile or self._config.server.profile)
            _check_complete(request)
            secrets += [request.requestor_id, settings.api_key, settings.requestor_id]
            recipe = find_recipe(request, self._config.reports, settings.archive_until)
            request = replace(request, report=recipe.name)  # pycounter finds no rows under "jr1"
            job = _Job(recipe, request.months(), self._today(), secrets)
            answer = job.run(provider.visit(request.customer_id, request.requestor_id), request)
        except Refusal as refusal:
            answer = Answer(request, [refusal.notice])
        except Exception:
            log.error("%s", mask(traceback.format_exc(), secrets))
            answer = Answer(request, [Notice(1000, "The gateway failed unexpectedly; its log has the cause.")])
        answer = fit_to_client(replace(_without_secrets(answer, secrets), profiles=chosen))
        _log(provider_name, answer)
        return answer


@dataclass(frozen=True)
class _Job:
    recipe: Recipe
    months: MonthRange
    today: date
    secrets: list[str]

    def run(self, visit: Visit, request: ReportRequest) -> Answer:
        if not self.months.ended_before(self.today):
            raise Refusal(3031, f"Not ready: {self.months} (not over on {self.today}).")
        if self.recipe.by_member:
            answer = combine(request, [(each, self._member(visit, request, each)) for each in _members(visit)])
        else:
            answer = self._customer(visit, request)
        unapplied = read_options(request.options, self.recipe).notices() if answer.report else []
        return replace(answer, notices=[*answer.notices, *unapplied])

    def _member(self, visit: Visit, request: ReportRequest, member: Member) -> Answer:
        job = replace(self, secrets=[*self.secrets, member.requestor_id])
        request = replace(request, customer_id=member.customer_id, customer_name=member.name)
        try:
            _check_complete(replace(request, requestor_id=member.requestor_id))
        except Refusal:
            return Answer(request, [Notice(1030, "The provider's list has no usable IDs for it.")])
        try:
            answer = job._customer(visit.as_member(member), request)
        except Refusal as refusal:
            answer = Answer(request, [refusal.notice])
        return _without_secrets(answer, job.secrets)

    def _customer(self, visit: Visit, request: ReportRequest) -> Answer:
        def ask(query: Query) -> Answer:
            reply = visit.report(query)
            _check_report_id(reply, query)
            for exception in reply.exceptions:
                if exception.code == 0:
                    log.info("%r", mask(str(exception), self.secrets))
            return translate(request, self.recipe, query, reply, self.today, lambda: visit.window(query.source))

        months = self.months.ended_before(self.today)
        try:
            return ask(self.recipe.query(months))
        except AskPlainly:
            return ask(Query(self.recipe.source, months))


def _members(visit: Visit) -> Iterable[Member]:
    reply = visit.members()
    if not reply.members:
        usable_header(reply)
        raise Refusal(1000, " ".join(["The provider sent no list of members.", *map(str, reply.exceptions)]))
    return reply.members


def _profiles(text: str) -> frozenset[Profile]:
    try:
        return profiles.read_profiles(text)
    except ValueError:
        raise Refusal(1030, f'The URL has profile "{text}"; expected {profiles.EXPECTED}.') from None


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


def _without_secrets(answer: Answer, secrets: list[str]) -> Answer:
    notices = []
    for notice in answer.notices:
        help_url = notice.help_url if mask(notice.help_url, secrets) == notice.help_url else ""
        notices.append(Notice(notice.number, mask(notice.data, secrets), help_url))
    return replace(answer, notices=notices)


def _log(provider_name: str, answer: Answer) -> None:
    request = answer.request
    lines = sum(len(customer.lines) for customer in answer.report.customers) if answer.report else None
    log.info(
        "provider=%.80r report=%.20r begin=%.40r end=%.40r lines=%s exceptions=%.1000r",
        *(provider_name, request.report, request.begin, request.end, lines),
        [f"{notice.number} {notice.data}" for notice in answer.notices],
    )
