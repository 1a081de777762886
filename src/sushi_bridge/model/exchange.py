"""What is recorded of a request. All its text is masked."""

from msgspec import Struct


class ProviderCall(Struct, frozen=True):
    url: str
    started_at: float
    seconds: float
    status: int = 0  # 0 where no reply came
    size: int = 0
    excerpt: str = ""  # the start of the reply, or why none came
