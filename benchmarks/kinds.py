"""Other kinds of work through the HTTP port, each beside a tidy JR1 from Release 5.1."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import gateway_command, journal_report, post, provider, service, soap_request

MEMBERS = 10


def kinds(titles: int) -> Iterator[tuple[str, bytes, bytes]]:
    tidy = journal_report(titles, seed=3)
    yield "JR1 from Release 5.1", tidy, soap_request()
    yield "JR1 from Release 5", journal_report(titles, 3, "5"), soap_request()
    yield "JR1, one untidy item", tidy.replace(b'"Title":', b'"title":', 1), soap_request()
    yield "JR1, every item untidy", tidy.replace(b'"Title":', b'"title":'), soap_request()
    yield "JR1 as Release 3", tidy, soap_request(release="3")
    yield "JR1 as Release 2 in SUSHI 1.5", tidy, soap_request(release="2", namespace="1_5")
    yield "JR5, two years a title", journal_report(titles, 3, by_year=True), soap_request("JR5")
    share = journal_report(titles // MEMBERS, 3).replace(b'["Journal"]', b'["Journal","Book","Reference_Work"]', 1)
    yield f"CR1, the titles split among {MEMBERS} members", share, soap_request("CR1")


def measure(reply: bytes, request: bytes) -> float:
    members = json.dumps([{"Customer_ID": f"m{number}"} for number in range(MEMBERS)]).encode()
    with (
        provider(reply, members) as api,
        tempfile.TemporaryDirectory() as folder,
        service(gateway_command(Path(folder), api)) as (url, _),
    ):
        if b"<Exception" in post(url, request)[1][0]:
            sys.exit("The gateway answered with an Exception.")
        return statistics.median(post(url, request)[0] for _ in range(5))


if __name__ == "__main__":
    small, large = ({name: measure(*work) for name, *work in kinds(titles)} for titles in (200, 30_000))
    tidy = next(iter(large.values()))
    print("| Work | 200 titles | 30,000 titles | Against the first row |\n" + "| --- " * 4 + "|")
    for name, seconds in large.items():
        print(f"| {name} | {small[name] * 1000:.0f} ms | {seconds:.2f} s | {seconds / tidy:.1f} |")
