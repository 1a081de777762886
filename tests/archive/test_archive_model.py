"""Random fetches, restatements, empty replies, failures, key changes and restarts, against a simple model."""

import json
import shutil
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from replies import exception, item51, report51, row
from support import Clock, Response, answer_of, soap
from sushi_bridge import config
from sushi_bridge.gateway import Gateway
from sushi_bridge.model.times import DAY

MONTHS = ["2025-01", "2025-02", "2025-03", "2025-04"]
PASSWORDS = {"C-1": "one", "C-2": "two"}  # The requestor ID that the provider demands of a customer, besides the key.
METRICS = {"JR1": "Total_Item_Requests", "JR2": "No_License"}


class Provider(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        asked = dict(parse_qsl(url.query))
        status, body = self.server.model.reply(asked) if url.path.endswith("/tr") else (404, {})
        self.wfile.write(b"HTTP/1.0 %d X\r\n\r\n%b" % (status, json.dumps(body).encode()))

    def log_message(self, *_):
        pass


class Archive(RuleBasedStateMachine):
    """Each customer's counts differ from every other's, so a month that strays cannot pass for the right one."""

    def __init__(self):
        super().__init__()
        self.folder, self.clock = Path(tempfile.mkdtemp()), Clock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
        self.server.model = self
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()
        self.true = {
            (customer, month): 1000 * int(customer[-1]) + int(month[-1]) for customer in PASSWORDS for month in MONTHS
        }
        self.valid_key = self.key = "key-0"
        self.mode, self.account, self.calls = "healthy", "C-1", []
        self.held = {}  # by owner and month: the count, and when the provider was last asked for it
        self.withheld = set()
        self.unproven = set()  # a configured account's empty months, since its key last brought usage
        self.gateway = Gateway(self.settings, self.clock)

    def settings(self):
        url = f"http://127.0.0.1:{self.server.server_port}"
        provider = config.Provider(url, "5.1", self.key, min_interval_seconds=0, full_dates=True)
        account = config.Account(self.account, PASSWORDS[self.account])
        harvest = config.HarvestSettings(first_retry_seconds=1)
        return config.Config({"p": provider}, harvest=harvest, accounts={"p": {"LIB": account}}, folder=self.folder)

    def teardown(self):
        self.gateway.database.close()
        self.server.shutdown()
        self.server.server_close()
        shutil.rmtree(self.folder)

    def outcome(self, customer, requestor):
        if self.key != self.valid_key:
            return "refused"
        if requestor != PASSWORDS[customer]:
            return "empty" if self.mode == "wrong ones get empty reports" else "refused"
        return {"wrong ones get empty reports": "healthy"}.get(self.mode, self.mode)

    def reply(self, asked):
        customer, first, last = asked["customer_id"], asked["begin_date"][:7], asked["end_date"][:7]
        self.calls.append((first, last))
        outcome = self.outcome(customer, asked["requestor_id"])
        if outcome in ("refused", "failing"):
            return 400, exception(2010 if outcome == "refused" else 1030)
        dates = {"Begin_Date": first, "End_Date": last}
        if outcome == "empty":
            return 200, report51(filters=dates, exceptions=[exception(3032)])
        counts = {month: self.true[customer, month] for month in MONTHS if first <= month <= last}
        return 200, report51(item51(*(row(counts, metric) for metric in METRICS.values())), filters=dates)

    @rule(customer=st.sampled_from(list(PASSWORDS)), month=st.sampled_from(MONTHS))
    def restate(self, customer, month):
        self.true[customer, month] += 10

    @rule(mode=st.sampled_from(["healthy", "healthy", "empty", "failing", "refused", "wrong ones get empty reports"]))
    def behave(self, mode):
        self.mode = mode

    @rule(at_provider=st.booleans())
    def change_key(self, at_provider):
        if at_provider:
            self.valid_key += "x"
        elif self.key != self.valid_key:
            self.key = self.valid_key
            self.held = {key: copy for key, copy in self.held.items() if key not in self.unproven}
            self.unproven.clear()

    @rule(customer=st.sampled_from(list(PASSWORDS)))
    def point_account(self, customer):
        self.account = customer

    @rule()
    def restart(self):
        self.gateway.database.close()
        self.gateway = Gateway(self.settings, self.clock)

    @rule(days=st.sampled_from([0.7, 2.1, 2.1, 50]))
    def wait(self, days):
        self.clock.advance(days * DAY)

    @rule(
        asks=st.lists(
            st.tuples(
                st.sampled_from([("LIB", "one"), ("LIB", "any"), ("C-1", "one"), ("C-1", "two"), ("C-2", "two")]),
                st.sampled_from(list(METRICS)),
                st.lists(st.sampled_from(MONTHS), min_size=2, max_size=2).map(sorted),
            ),
            min_size=1,
            max_size=3,
        )
    )
    def ask(self, asks):
        for (sent, requestor), report, (first, last) in asks:
            self.clock.advance(10)  # No earlier failure stands any more.
            self.calls.clear()
            response = Response(answer_of(self.gateway, soap(report, first, last, sent, requestor)))
            months = [month for month in MONTHS if first <= month <= last]
            counts, numbers, called_for = self.expected(sent, requestor, months)
            assert (response.by_month, response.numbers, set(self.calls)) == (counts, numbers, called_for)

    def expected(self, sent, requestor, months):
        is_configured, now = sent == "LIB", self.clock()
        customer = self.account if is_configured else sent
        owner = customer if is_configured else (customer, requestor)
        stale = [month for month in months if self.held.get((owner, month), (None, 0))[1] < now - 2 * DAY]
        asked = [month for month in months if stale and stale[0] <= month <= stale[-1]]
        outcome = self.outcome(customer, PASSWORDS[customer] if is_configured else requestor) if asked else "fresh"
        self.take(owner, customer, asked, outcome)
        called_for = {(asked[0], asked[-1])} if asked else set()
        failure = {"refused": 2010, "failing": 1030}.get(outcome)
        if failure and any((owner, month) not in self.held for month in months):
            return {}, [failure], called_for
        counts = {month: count for month in months if (count := self.held[owner, month][0])}
        warnings = [3032] * (len(counts) < len(months)) + [2] * bool(failure and counts)
        return counts, warnings, called_for

    def take(self, owner, customer, asked, outcome):
        """A month that the provider says is gone is held with the count None."""
        if outcome == "refused" and isinstance(owner, tuple):
            own = [key for key in self.held if key[0] == owner]
            self.withheld |= {(key, self.held.pop(key)) for key in own}
        if outcome == "healthy":
            self.unproven = {key for key in self.unproven if key[0] != owner}
            for key, copy in sorted(self.withheld, key=lambda each: each[1][1]):
                if key[0] == owner:
                    self.withheld.remove((key, copy))
                    is_better = copy[0] or not self.held.get(key, (None,))[0]
                    is_newer = copy[1] > self.held.get(key, (None, 0))[1]
                    if is_better and (is_newer or (copy[0] and not self.held[key][0])):
                        self.held[key] = copy
        for month in asked if outcome in ("healthy", "empty") else ():
            kept = self.held.get((owner, month), (None, 0))[0]
            self.held[owner, month] = (self.true[customer, month] if outcome == "healthy" else kept, self.clock())
            if isinstance(owner, str) and not self.held[owner, month][0]:
                self.unproven.add((owner, month))


TestArchive = Archive.TestCase
TestArchive.settings = settings(max_examples=max(40, settings().max_examples // 20), stateful_step_count=30)
