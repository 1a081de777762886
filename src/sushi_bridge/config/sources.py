"""The files and environment variables that a configuration draws on."""

import os
from pathlib import Path

from sushi_bridge.config.tables import ConfigError
from sushi_bridge.model import limits

_SECRET_KEYS = {
    "api_key",
    "requestor_id",
    "requestor_ids",
    "password",
    "database_url",
    "proxy",
    "smtp_password",
    "webhook_url",
}

Stamp = tuple[int, int, int] | None


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


class Sources:
    def __init__(self, main: Path) -> None:
        self.main = main
        self.folder = main.absolute().parent
        self.stamps: dict[Path, Stamp] = {}  # of each file, from before it was read

    def path(self, name: str | Path) -> Path:
        path = self.folder / os.path.expanduser(name)  # noqa: PTH111 (pathlib's raises for an unknown user)
        self.stamps[path] = stamp(path)
        return path

    def read(self, name: str | Path, where: str = "") -> bytes:
        prefix = f"{where}: {name}: " if where else ""
        try:
            with self.path(name).open("rb") as file:
                content = file.read(limits.CONFIG_BYTES + 1)
        except OSError as error:
            raise ConfigError(f"{prefix}{error.strerror}") from None
        if len(content) > limits.CONFIG_BYTES:
            raise ConfigError(f"{prefix}expected a file of at most {limits.CONFIG_BYTES // 2**20} MiB")
        return content

    def text(self, name: str | Path, where: str = "") -> str:
        try:
            return self.read(name, where).decode("utf-8-sig")
        except UnicodeError:
            raise ConfigError(f"{f'{where}: ' if where else ''}expected a text file saved as UTF-8") from None

    def with_secrets(self, value: object, where: str = "") -> object:
        """A document in which each secret given as { env = ... } or { file = ... } stands as its text."""
        if isinstance(value, list):
            return [self.with_secrets(each, where) for each in value]
        if not isinstance(value, dict):
            return value
        if where.rpartition(".")[2] in _SECRET_KEYS and list(value) in (["env"], ["file"]):
            ((kind, name),) = value.items()
            secret = (os.environ.get(str(name), "") if kind == "env" else self.text(str(name), where)).strip()
            if not secret.isprintable() or not secret:
                raise ConfigError(f"{where}: expected one line of text in {name}, which is missing, empty or longer")
            return secret
        return {key: self.with_secrets(each, f"{where}.{key}".lstrip(".")) for key, each in value.items()}
