"""The one place where text becomes XML."""

from sushi_bridge.model.text import clean


def escape_clean(text: str) -> str:
    # The colon is escaped for CORAL 3.0, which deletes every "s:" in the document.
    return (
        text.replace("&", "&amp;")
        .replace("<", "&lt;")
        .replace(">", "&gt;")
        .replace('"', "&quot;")
        .replace(":", "&#58;")
    )


def escape(text: str) -> str:
    return escape_clean(clean(text))


def element(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
