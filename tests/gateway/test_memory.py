"""What a gateway's process takes for large reports, and for replies that are no reports."""

import gzip
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from replies import COUNTS, item51, report51
from support import as_bytes, soap

GOOD = report51(item51())
GZIP = {"Content-Encoding": "gzip"}


def megabytes(gateway, field):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def many_titles(number):
    item = as_bytes(item51(Title="@"))
    return as_bytes(report51("@")).replace(b'"@"', b",".join(item.replace(b"@", b"%d" % n) for n in range(number)))


def test_ten_large_reports_at_once_stay_within_512_mb_and_a_small_one_passes_them(local_site, provider):
    provider.reply(many_titles(100_000))
    provider.reply(GOOD, customer="small")
    local_site.configure(provider.url, "max_calls = 11\n[harvest]\nwait_seconds = 100")
    gateway = local_site.serve()

    def count_items(number):
        return gateway.post(soap(customer=f"c{number}"), timeout=120).content.count(b"<ReportItems>")

    with ThreadPoolExecutor(10) as pool:
        large = [pool.submit(count_items, number) for number in range(10)]
        assert gateway.ask(customer="small").by_month == COUNTS and not all(each.done() for each in large)
        assert [each.result() for each in large] == [100_000] * 10
    assert megabytes(gateway, "VmHWM") < 512


@pytest.mark.parametrize(
    ("start", "filling", "words"),
    [
        (b'{"Report_Items":[', b"{},", "without any count"),
        (b'{"Report_Items":[', b"[],", "without any count"),
        (b"[", b"{},", "before a list of Report_Items"),
        (b"", b" ", "before a list of Report_Items"),
        (b'{"Report_Items":[', b" ", "in one item"),
        (b'{"Report_Items":[]', b" ", "after Report_Items"),
    ],
)
def test_a_small_gzip_of_a_huge_non_report_is_1000(local_site, provider, start, filling, words):
    provider.reply(gzip.compress(start) + gzip.compress(filling * 2**22) * 80, headers=GZIP)
    local_site.configure(provider.url, 'release = "5.1"')
    gateway = local_site.serve()
    response = gateway.ask()
    assert response.error == 1000 and words in response.data
    assert megabytes(gateway, "VmHWM") < 256


@pytest.mark.parametrize("start", [b'{"Report_Items":[', b'{"Report_Header":{"Exceptions":[', b"["])
def test_millions_of_tiny_values_just_within_the_limits_stay_within_512_mb(local_site, provider, start):
    end = {b'{"Report_Items":[': b"]}", b"[": b"]"}.get(start, b']},"Report_Items":[]}')
    provider.reply(gzip.compress(start + b'{"2025":1},' * 1_400_000 + b"{}" + end, 1), headers=GZIP)
    local_site.configure(provider.url, 'release = "5.1"')
    gateway = local_site.serve()
    assert gateway.ask().error == 1000
    assert megabytes(gateway, "VmHWM") < 512


def test_replies_over_the_limit_are_freed(local_site, provider):
    provider.reply(gzip.compress(many_titles(200_000), 1), headers=GZIP)
    local_site.configure(provider.url, 'release = "5.1"\n[harvest]\nmax_reply_mib = 32')
    gateway = local_site.serve()
    before = megabytes(gateway, "VmRSS")
    assert all("limit of 32 MiB" in gateway.ask(customer=f"c{number}").data for number in range(3))
    assert megabytes(gateway, "VmRSS") < before + 30
