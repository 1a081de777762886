"""What each Exception means, and what to do about it. The console, the commands and the manual all take it from here.

`advice_for` is for a customer ID that the ERM sends, and `Advisor` is for the accounts that the store names.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from sushi_bridge.admin.probe import NO_API, ProbeResult
from sushi_bridge.config import Account, Config
from sushi_bridge.model.text import MASK, natural_order


class Advice(NamedTuple):
    meaning: str
    ask_again: str
    step: str
    settings: tuple[str, ...] = ()  # These may have been refused. The first is the likeliest.


_AFTER_A_FIX = "After a fix"
_AFTER_THE_TIME = "Yes, after the time in Data"
_WAIT = "Wait, since a running gateway retries by itself."

PROVIDER_NOTICE = 1  # It stands for every number below 1000 that has no advice of its own.
ADVICE = {
    PROVIDER_NOTICE: Advice(
        "The provider has added a remark of its own to the report. 1 also stands for an invented code, and for rows "
        "that came twice",
        "No",
        "Read the remark. The report itself can be used.",
    ),
    2: Advice(
        'With the Message "Stored Report": the provider fails, refuses or is busy, so this is the copy in the archive',
        "For newer figures",
        "The report can be used. To get newer figures, follow the advice for the number at the end of the Warning.",
    ),
    1000: Advice(
        "The service is not available. There was no connection, the call ran out of time or passed a limit, a "
        "firewall answered, or the reply was not this account's report",
        "Yes, later",
        "If it lasts, check the URL, and then send the cause to the provider's support.",
        ("url",),
    ),
    1010: Advice(
        "The service is busy. HTTP 503 means the same",
        _AFTER_THE_TIME,
        f"{_WAIT} If it lasts for days, tell the provider's support.",
    ),
    1011: Advice(
        "The provider has queued the report, or has not answered yet. HTTP 202 means the same", _AFTER_THE_TIME, _WAIT
    ),
    1020: Advice(
        "There were too many requests. HTTP 429 means the same",
        _AFTER_THE_TIME,
        f"{_WAIT} If it happens often, raise `min_interval_seconds` in the provider's table.",
    ),
    1030: Advice(
        "The request lacks a customer, a report or dates, or its URL names no provider or an unknown profile. From "
        "the provider, also as 3070 or HTTP 400, it means that the provider wants more",
        _AFTER_A_FIX,
        "Add what is missing to the ERM's settings or to the account. Some providers need `platform`.",
    ),
    2000: Advice(
        "The requestor is not authorized. HTTP 401 means the same",
        _AFTER_A_FIX,
        "Compare the requestor ID with the one on the provider's administration site, and correct it.",
        ("requestor_id", "api_key"),
    ),
    2010: Advice(
        "The requestor may not have this institution's usage. HTTP 403 without a web page means the same",
        _AFTER_A_FIX,
        "Compare the customer ID with the one on the provider's administration site, and correct it.",
        ("customer_id",),
    ),
    2011: Advice(
        "The provider gives no global reports",
        _AFTER_A_FIX,
        "Use your institution's own customer ID.",
        ("customer_id",),
    ),
    2020: Advice(
        "The API key is wrong or has expired",
        _AFTER_A_FIX,
        "Get the current API key from the provider's administration site, and put it in place of the old one.",
        ("api_key",),
    ),
    2030: Advice(
        "The provider does not accept calls from the gateway's IP address",
        _AFTER_A_FIX,
        "Ask the provider to register the IP address from which the gateway calls.",
    ),
    3000: Advice(
        "The report is unknown or cannot be made, the provider lacks it, or its rows do not tell what to count. "
        "HTTP 404 gives this number too",
        "No",
        "If no report works, correct the URL. Otherwise stop asking for this report, in the ERM and in the "
        "provider's `reports`.",
        ("url",),
    ),
    3010: Advice(
        "The report is not offered in this release", _AFTER_A_FIX, "Ask for a release that the Exception names."
    ),
    3020: Advice(
        "The dates cannot be read, are reversed, or span over 120 months, or the provider has refused them",
        _AFTER_A_FIX,
        "Correct the dates in the ERM, and write them as yyyy-mm-dd.",
    ),
    3030: Advice("There was no usage in any month that was asked for", "No", "Record zero for these months."),
    3031: Advice(
        "Some months are not ready",
        "Yes, in some days",
        "Do not record zero for these months. Ask for them again in some days.",
    ),
    3032: Advice(
        "The provider no longer holds some months",
        "No",
        "Do not record zero for these months. Keep your older figures, or import a report that you saved.",
    ),
    3040: Advice(
        "Usage is missing. The provider says so or has imposed a filter, a part of its reply was not "
        "understood, or a consortium's member failed",
        "It seldom helps",
        "Treat the counts as a lower bound, and ask the provider for the rest.",
    ),
    3050: Advice(
        "The request has a Filter or ReportAttribute that was not applied",
        "No",
        "Remove it from the ERM's request, or filter the report yourself.",
    ),
    3060: Advice(
        "No usage has the platform that the request's filter names",
        _AFTER_A_FIX,
        "Use one of the platforms that the Exception names.",
    ),
}

_NOT_ADMITTED = "The gateway itself has refused this client. Add its `[clients.NAME]` table, or correct that table."
_NAMES = {"url": "URL", "customer_id": "customer ID", "requestor_id": "requestor ID", "api_key": "API key"}


def advice_for(
    number: int, config: Config, provider: str, *customer_ids: str, release: str = "", is_admitted: bool = True
) -> str:
    """The next step, and where the value in question is set. It is "" for a number without advice, such as 0.

    `release` is the one that refused, if that is known. A request that the gateway itself turned away is not admitted.
    """
    if 0 < number < 1000 and number not in ADVICE:
        number = PROVIDER_NOTICE
    if number not in ADVICE:
        return ""
    if not is_admitted and number in (2000, 2010):
        return _NOT_ADMITTED
    if provider not in config.providers:
        return ADVICE[number].step
    if not config.providers[provider].url:
        return _without_an_api(number, provider)
    found = dict.fromkeys(place_for(number, config, provider, each, release) for each in customer_ids or [""])
    if len(found) == 1:
        places = [place.exact for place in found]
    else:
        places = list(dict.fromkeys(place.general for place in found))
    return " ".join([ADVICE[number].step, *places]).strip()


def advice_under(label: str, number: int, config: Config, provider: str, customer_id: str) -> str:
    """For an account that is shown as `label`. Where that is masked, so is the ID in the advice."""
    return without_ids(advice_for(number, config, provider, customer_id), {customer_id: label})


def with_advice(result: ProbeResult, config: Config, provider: str, customer_id: str, label: str = "") -> str:
    """What a connection test has found, and what to do about it. `label` is the ID as it is shown."""
    if result.number == NO_API:
        place = place_for(3000, config, provider, customer_id, result.release).exact
        advice = f"Compare the URL with the one in the COUNTER Registry, and correct it. {place}"
    else:
        advice = advice_for(result.number, config, provider, customer_id, release=result.release)
    return f"{result.words} {without_ids(advice, {customer_id: label})}".strip()


def _without_an_api(number: int, provider: str) -> str:
    if number == 2010:
        return f"Add a table for this customer under `[providers.{provider}.accounts]`, and import its usage."
    if number == 3031:
        return "Do not record zero for these months. Download the provider's report for them, and import it."
    return ADVICE[number].step


class Place(NamedTuple):
    """Where something is set."""

    exact: str
    general: str  # It also fits other accounts that are set up in the same way.


def place_for(number: int, config: Config, provider: str, customer_id: str, release: str = "") -> Place:
    """In whole sentences. They are empty where this Exception concerns no setting."""
    sentences = [
        sentence
        for position, setting in enumerate(ADVICE[number].settings)
        for sentence in _sentences(setting, config, provider, customer_id, release, is_likeliest=position == 0)
    ]
    return Place(" ".join(each.exact for each in sentences), " ".join(each.general for each in sentences))


def _sentences(
    setting: str, config: Config, provider: str, customer_id: str, release: str, *, is_likeliest: bool
) -> Iterator[Place]:
    settings, account = config.providers[provider], config.account(provider, customer_id) or Account()
    name, release = _NAMES[setting], release or settings.release
    older = None
    if release != "5.1" and getattr(account.release_5, setting):
        older = _account_table(config, provider, customer_id, ".release_5")
    elif release != "5.1" and getattr(settings.release_5, setting):
        older = _provider_table(provider, ".release_5")

    if not (older and release == "5"):
        if getattr(account, setting, ""):
            yield _worded(f"The {name} is set in {{}}.", _account_table(config, provider, customer_id))
        elif getattr(settings, setting, ""):
            yield _worded(f"The {name} is set in {{}}.", _provider_table(provider))
        elif is_likeliest:
            yield _not_configured(setting, config, provider, customer_id)
    if older:
        yield _worded(f"The {name} for Release 5 is set in {{}}.", older)


def _not_configured(setting: str, config: Config, provider: str, customer_id: str) -> Place:
    source = config.providers[provider].api_key_from
    if setting == "api_key" and source:
        sentence = f"The API key comes from the {source} in the ERM's request."
        return Place(sentence, sentence)
    has_account, table = bool(config.account(provider, customer_id)), _provider_table(provider)
    if has_account:
        table = _account_table(config, provider, customer_id)
    if setting == "api_key":
        return _worded("No API key is set; add `api_key` to {}.", table)
    sentence = f"The {_NAMES[setting]} comes from the ERM's request"
    if has_account:
        return _worded(f"{sentence}, unless you add `{setting}` to {{}}.", table)
    return Place(f"{sentence}.", f"{sentence}.")


def _worded(sentence: str, table: Place) -> Place:
    return Place(sentence.format(table.exact), sentence.format(table.general))


def _provider_table(provider: str, ending: str = "") -> Place:
    heading = f"`[providers.{_toml_key(provider)}{ending}]`"
    return Place(heading, heading)


def _account_table(config: Config, provider: str, customer_id: str, ending: str = "") -> Place:
    if row := config.sheet_rows.get((provider, customer_id)):
        sheet = f"the accounts sheet {config.server.accounts_file}"
        return Place(f"{row} of {sheet}", f"each account's row of {sheet}")
    if customer_id in config.secrets:  # Some customer IDs are requestor IDs too.
        customer_id = MASK
    start = f"providers.{_toml_key(provider)}.accounts"
    exact = f"`[{start}.{_toml_key(customer_id)}{ending}]`"
    return Place(exact, f"each account's table `[{start}.ID{ending}]`")


def without_ids(advice: str, labels: Mapping[str, str]) -> str:
    """Hides each ID whose label is masked. The configuration does not show that the ERM sends an ID as a secret."""
    for customer_id in (key for key, label in labels.items() if MASK in label):
        for end in ("]`", ".release_5]`"):
            advice = advice.replace(f".accounts.{_toml_key(customer_id)}{end}", f".accounts.{_toml_key(MASK)}{end}")
    return advice


def _toml_key(name: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    return json.dumps(name, ensure_ascii=False)


class NextSteps:
    """For a command that meets the same Exception for many accounts, and gives its advice once."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._labels = defaultdict[tuple[str, int], dict[str, str]](dict)  # by provider and number, then by ID

    def add(self, provider: str, number: int, customer_id: str, label: str) -> None:
        self._labels[provider, number][customer_id] = label

    def lines(self) -> list[str]:
        lines = []
        for (provider, number), labels in self._labels.items():
            if advice := advice_for(number, self._config, provider, *sorted(labels)):
                lines.append(f"Next step for {provider}, after {number}: {without_ids(advice, labels)}")
        return sorted(lines, key=natural_order)
