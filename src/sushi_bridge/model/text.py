"""Making other people's text safe to pass on."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

MASK = "***"
SHORT_SECRET = 8  # below this many characters, a secret may also be a part of innocent text

_BREAKS = re.compile(r"\r\n|[\t\n\r\x85\u2028\u2029]")
_FORBIDDEN = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def clean(text: str) -> str:
    """One trimmed line of characters that XML allows. A tab in a title would shift CORAL's columns."""
    if not text.isprintable():
        text = _FORBIDDEN.sub("", _BREAKS.sub(" ", text))
    return text.strip()


def clean_all(texts: list[str]) -> Iterator[str]:
    """The same as `clean` on each, but several times as fast where none has an odd character."""
    return map(str.strip if "".join(texts).isprintable() else clean, texts)


def as_text(data: bytes) -> str:
    """From UTF-8, UTF-16 or UTF-32. A byte that is none of these spoils only its own character."""
    return data.decode(json.detect_encoding(data), "replace")


def fold(name: str) -> str:
    """One spelling for Report_ID, reportId and "report id"."""
    return name.lower().replace("_", "").replace(" ", "")


def without_errno(text: str) -> str:
    """The system's words for a failed connection say enough without their number."""
    return re.sub(r"\[(Errno|WinError) -?\d+\] ", "", text)


def natural_order(text: str) -> str:
    """A key for sorting, by which member-2 comes before member-10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also where it is quoted as part of a URL or of JSON."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if not may_occur(secret, text):  # The pattern is slow to build.
            continue
        pattern = "".join(map(_spellings, re.sub(r"\\+", r"\\", secret)))
        if len(secret) < SHORT_SECRET:  # It must be a whole word, or the ID "1" would blot out dates.
            pattern = rf"(?:(?<![\w-])|(?<=%3[dD])){pattern}(?![\w-])"
        text = re.sub(pattern, MASK, text)
    return text


def distinctive(secrets: Iterable[str]) -> list[str]:
    """The secrets that are masked even in titles and identifiers. An ordinary word or number there is usage."""

    def is_ordinary(secret: str) -> bool:
        is_word = secret.replace(" ", "").isalpha() or secret.isdecimal()
        return len(secret) < SHORT_SECRET or (is_word and (len(secret) < 2 * SHORT_SECRET or " " in secret))

    return [secret for secret in secrets if not is_ordinary(secret)]


def may_occur(secret: str, body: str | bytes | bytearray) -> bool:
    """A quick test, by the part of the secret that no quoting changes."""
    part = _longest_plain_part(secret)
    if isinstance(body, str):
        return part in body
    return body.rfind(part.encode()) >= 0  # On JSON, rfind is twice as fast as find.


@lru_cache(maxsize=256)
def _longest_plain_part(secret: str) -> str:
    parts: list[str] = re.findall(r"[A-Za-z0-9]*", secret)
    return max(parts, key=len)


def _spellings(character: str) -> str:
    if character.isascii() and character.isalnum():
        return character
    if character == "\\":  # A whole run is matched at once, or the ways to match it would multiply.
        return r"(?:\\|(?i:%(?:25)?5c))++"
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    in_json = "".join(rf"\\{{1,4}}u{unit}" for unit in character.encode("utf-16-be").hex(" ", 2).split())
    in_markup = f"&#0*{ord(character)};|&#x0*{ord(character):x};"
    if (entity := html.escape(character)) != character:
        in_markup += f"|&(?:amp;)?{entity[1:]}"
    escaped = {json.dumps(character)[2:-1] or character, "+" if character == " " else character}
    # A reply may be JSON inside a JSON string, which doubles its backslashes.
    plain = "|".join(map(re.escape, [*escaped - {character}, character]))
    return rf"(?:(?i:{in_url}|{in_json}|{in_markup})|\\{{0,3}}(?:{plain}))"


def printable(text: str) -> str:
    """Other people's text must not steer the terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)
