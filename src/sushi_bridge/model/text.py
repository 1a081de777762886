"""Making other people's text safe to pass on."""

import re
from collections.abc import Iterable

_BREAKS = re.compile(r"\r\n|[\t\n\r\x85\u2028\u2029]")
_FORBIDDEN = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def clean(text: str) -> str:
    """One trimmed line of characters that XML allows. A tab in a title would shift CORAL's columns."""
    if not text.isprintable():
        text = _FORBIDDEN.sub("", _BREAKS.sub(" ", text))
    return text.strip()


def fold(name: str) -> str:
    """One spelling for Report_ID, reportId and "report id"."""
    return name.lower().replace("_", "").replace(" ", "")


def mask(text: str, secrets: Iterable[str]) -> str:
    """Hide each secret, also where it is quoted as part of a URL or of JSON."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        pattern = "".join(map(_spellings, secret))
        if len(secret) < 8:  # as a whole word only, or the ID "1" would blot out dates
            pattern = rf"(?:(?<![\w-])|(?<=%3[dD])){pattern}(?![\w-])"
        text = re.sub(pattern, "***", text)
    return text


def may_occur(secret: str, body: bytes | bytearray) -> bool:
    """A quick test for a large body, by the part of the secret that no quoting changes."""
    return max(re.findall(rb"\w*", secret.encode()), key=len) in body


def _spellings(character: str) -> str:
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in character.encode())
    in_form = r"|\+" if character == " " else ""
    return rf"(?:(?i:{in_url})|\\?{re.escape(character)}{in_form})"
