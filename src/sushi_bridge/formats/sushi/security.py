"""The secrets in a request: reading its WS-Security login, and a copy without them."""

import re
from collections.abc import Sequence

from lxml import etree

from sushi_bridge.formats.sushi.parsing import Element, Unreadable, find, local_name, parse, text
from sushi_bridge.model.login import Login
from sushi_bridge.model.text import MASK, mask

_KEPT_BYTES = 2**15
# What a client may put anything in is shown only under these names.
_SHOWN_TEXT = {"Begin", "End", "Filter", "ReportAttribute", "Created", "Expires", "CustomerReference"}


def read_login(envelope: Element) -> Login | None:
    """Names are read in any letter case, since CORAL writes usernameToken."""
    header = find(envelope, "Header")
    if header is None:
        return None
    token = next((each for each in header.iter() if local_name(each).lower() == "usernametoken"), None)
    if token is None:
        return None
    parts = {local_name(part).lower(): part for part in token}
    name, password, nonce, created = (text(parts.get(key)) for key in ("username", "password", "nonce", "created"))
    kinds = [value for key, value in parts.get("password", token).items() if key.lower().endswith("type")]
    return Login(name, password, any(kind.lower().endswith("digest") for kind in kinds), nonce, created)


def masked_request(body: bytes, secrets: Sequence[str], charset: str = "") -> bytes:
    """Of a request that cannot be parsed only the element names are kept, as nothing tells where its secrets are."""
    if len(body) > _KEPT_BYTES:  # Masking would take long, and real requests are a sixteenth of this size.
        return f"<!-- {len(body)} bytes, too large to keep -->".encode()
    try:
        envelope = parse(body, charset)
    except Unreadable:
        return b"".join(re.findall(rb"</?[\w:.-]+(?=[\s/>])|(?<=[\w\"'/ ])>|\n", body))
    for element in envelope.iter():
        parent = element.getparent()
        shown = local_name(element) in _SHOWN_TEXT or (parent is not None and local_name(parent) == "CustomerReference")
        if element.text and element.text.strip():
            element.text = mask(element.text, secrets) if shown else MASK
        if element.tail and element.tail.strip():
            element.tail = MASK
        for key, value in element.items():
            is_standard = key.rpartition("}")[2] in ("Name", "Release", "Created", "ID", "Type", "type", "EncodingType")
            element.set(key, mask(value, secrets) if is_standard else MASK)
    return etree.tostring(envelope, encoding="UTF-8")
