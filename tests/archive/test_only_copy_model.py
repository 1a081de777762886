"""Random troubles, and what a librarian does about them. The archive forgets nothing, and every undo is exact."""

import io
import shutil
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from sqlalchemy import delete, select, update
from test_archive_model import Provider

from replies import exception, item51, report51, row
from sheets import line, separated, view
from support import Clock, Response, answer_of, soap
from sushi_bridge import config
from sushi_bridge.accounts import Requester
from sushi_bridge.admin.imports import BadFile, Hints, Importer
from sushi_bridge.admin.merging import merge_backup
from sushi_bridge.admin.upkeep import Upkeep
from sushi_bridge.gateway import Gateway
from sushi_bridge.harvest.jobs import Job
from sushi_bridge.model.months import MonthRange, MonthState
from sushi_bridge.model.request import ReportRequest
from sushi_bridge.model.times import DAY
from sushi_bridge.months.copies import ACCEPTABLE
from sushi_bridge.store import backups, copies, deliveries, files, tables
from sushi_bridge.store.accounts import Choice
from sushi_bridge.store.backup_format import BackupReader

QUARTER = MonthRange.read("2025-01", "2025-03")
MONTHS = list(map(str, QUARTER))
ACCOUNTS = {"none": None, "plain": config.Account("LIB", "r"), "platform": config.Account("LIB", "r", platform="Site")}
ARCHIVE = (tables.accounts, tables.copies, tables.recipients, tables.deliveries, tables.blocks)
SOME_MONTHS = st.sets(st.sampled_from(MONTHS), min_size=1)
FILES = st.tuples(st.sampled_from(["TR", "TR_J3", "TR_J1"]), SOME_MONTHS, st.booleans(), st.booleans())


@dataclass
class Backup:
    content: bytes
    used: set
    has_more: bool = False  # The store may have lost something that is in it.


class OnlyCopy(RuleBasedStateMachine):
    """No two counts are the same, so a wrong copy cannot pass for the right one."""

    def __init__(self):
        super().__init__()
        self.folder, self.clock = Path(tempfile.mkdtemp()), Clock()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
        self.server.model = self
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()
        self.account, self.requestor = "plain", "first"
        self.counts = {month: set() for month in MONTHS}  # all that a reply or a file has ever had
        self.true = {month: self.new_count(month) for month in MONTHS}
        self.sent = set()  # the months for which the archive has been sent usage by the API
        self.used = set()  # the months and files for which it may not say zero; "" stands for the API
        self.emptied = set()  # the months and files whose zero the librarian has accepted with --replace
        self.backups = []
        self.gateway = Gateway(self.settings, self.clock)

    def settings(self):
        url = f"http://127.0.0.1:{self.server.server_port}"
        provider = config.Provider(url, "5.1", "key-one-1", min_interval_seconds=0, full_dates=True)
        accounts = {"p": {"LIB": ACCOUNTS[self.account]}} if ACCOUNTS[self.account] else {}
        harvest = config.HarvestSettings(first_retry_seconds=1)
        return config.Config({"p": provider}, harvest=harvest, accounts=accounts, folder=self.folder)

    def teardown(self):
        self.gateway.database.close()
        self.server.shutdown()
        self.server.server_close()
        shutil.rmtree(self.folder)

    def new_count(self, month, *, is_collapsed=False):
        count = (1 if is_collapsed else 100_000) + sum(map(len, self.counts.values()))
        self.counts[month].add(count)
        return count

    def reply(self, asked):
        first, last = asked["begin_date"][:7], asked["end_date"][:7]
        counts = {month: count for month, count in self.true.items() if count and first <= month <= last}
        self.sent |= counts.keys()
        dates = {"Begin_Date": first, "End_Date": last}
        if not counts:
            return 200, report51(filters=dates, exceptions=[exception(3030)])
        return 200, report51(item51(row(counts)), filters=dates)

    @property
    def upkeep(self):
        self.clock.advance(10)
        return Upkeep(self.gateway.archive, self.settings(), Choice())

    def held(self):
        """What the archive would answer without the provider. An unknown month is left out."""
        job = Job.of(self.settings(), "p", Requester("LIB", self.requestor), ReportRequest("JR1", "4"), QUARTER)
        archive = self.gateway.archive
        with archive.database.reading() as connection:
            chosen = archive.look_up(connection, job.account(archive.keys), job.recipe, QUARTER).chosen
        return {str(month): (own.state, own.total) for month, own in chosen.items() if own.state.is_known}

    def rows(self):
        with self.gateway.database.reading() as connection:
            return [set(connection.execute(select(table))) for table in ARCHIVE]

    def check(self, counts):
        for month, count in counts.items():
            if count:
                assert count in self.counts[month], f"{month} has {count}, which nobody has sent"
            elif all(month != emptied for emptied, _ in self.emptied):
                assert all(month != used for used, _ in self.used), f"{month} is zero, though it has had usage"

    def check_held(self):
        self.check({month: total for month, (state, total) in self.held().items() if state is not MonthState.PARTIAL})

    def answer(self, days):
        self.clock.advance(10 + days * DAY)
        self.sent = set()
        response = Response(answer_of(self.gateway, soap(customer="LIB", requestor=self.requestor)))
        assert "unexpectedly" not in response.data
        counts = dict.fromkeys(MONTHS, 0) if response.error == 3030 else response.by_month
        self.check(counts)
        return counts

    @initialize(account=st.sampled_from(["none", "plain", "plain"]))
    def start(self, account):
        self.account = account
        self.ask(0)
        self.back_up()

    @rule(days=st.sampled_from([0, 3, 3, 50]))
    def ask(self, days):
        self.answer(days)
        self.used |= {(month, "") for month in self.sent}
        with self.gateway.database.writing() as connection:
            deliveries.sweep(connection, self.clock())

    @rule(months=SOME_MONTHS | st.just(MONTHS), change=st.sampled_from(["loses", "loses", "restates", "collapses"]))
    def provider_changes(self, months, change):
        for month in sorted(months):
            self.true[month] = 0 if change == "loses" else self.new_count(month, is_collapsed=change == "collapses")
        self.ask(3)

    @rule(account=st.sampled_from(list(ACCOUNTS)), requestor=st.sampled_from(["first", "renewed"]), stays=st.booleans())
    def edit_configuration(self, account, requestor, stays):
        before, earlier = self.held(), (self.account, self.requestor)
        self.account, self.requestor = account, requestor
        self.ask(0)
        if not stays:
            is_same_owner = account == earlier[0] and (account != "none" or requestor == earlier[1])
            self.account, self.requestor = earlier
            assert is_same_owner or with_usage(self.held()) == with_usage(before)

    @rule()
    def stop_store(self):
        before, file = self.held(), files.sqlite_file(self.settings().state_dir)
        file.rename(self.folder / "away")
        counts = self.answer(3)
        assert counts == {month: count for month, count in self.true.items() if count}
        self.gateway.database.close()
        (self.folder / "away").rename(file)
        self.gateway = Gateway(self.settings, self.clock)
        assert self.held() == before

    @rule(number=st.integers(0, 9), column=st.sampled_from(["block", "facts"]), is_verified=st.booleans())
    def damage(self, number, column, is_verified):
        key, data = tables.blocks.c.delivery, tables.blocks.c.data
        if column == "facts":
            key, data = tables.deliveries.c.id, tables.deliveries.c.facts
        query = select(key, data).join(tables.copies, tables.copies.c.delivery == key)
        with self.gateway.database.writing() as connection:
            if found := connection.execute(
                query.order_by(tables.copies.c.fetched_at, tables.copies.c.checked_at)
            ).all():
                chosen, whole = found[number * len(found) // 10]
                damaged = whole[:-1] + bytes([(whole[-1] + 1) % 256])
                connection.execute(update(data.table).where(key == chosen).values({data: damaged}))
        self.note_loss()
        if is_verified:
            self.upkeep.verify()
        self.check_held()

    @rule()
    def evict(self):
        with self.gateway.database.writing() as connection:
            deliveries.Quota().make_room(connection, 0, 1)
        self.note_loss()
        self.check_held()

    def note_loss(self):
        for backup in self.backups:
            backup.has_more = True

    @rule()
    def accept(self):
        upkeep = self.upkeep
        with self.gateway.database.reading() as connection:
            waiting = list(copies.find(connection, upkeep.archive.keys, Choice(), ACCEPTABLE))
        upkeep.accept(upkeep.contents(), self.clock())
        self.release(str(copy.month) for copy in waiting if not copy.state.has_usage)
        self.check_held()

    def release(self, months):
        months = set(months)
        for used in (self.used, *(backup.used for backup in self.backups)):
            used -= {(month, file) for month, file in used if month in months}

    @rule(month=st.sampled_from(list(QUARTER)))
    def delete(self, month):
        upkeep = Upkeep(self.gateway.archive, self.settings(), Choice(first=month, last=month))
        upkeep.delete(upkeep.contents(), self.clock())
        self.release([str(month)])
        self.note_loss()
        assert str(month) not in self.held()

    def load(self, report_id, months, replaces, is_collapsed):
        """Gives the file's ID, or None where it is refused."""
        counts = [self.new_count(month, is_collapsed=is_collapsed) if month in months else 0 for month in MONTHS]
        shown = ["Data_Type", "Access_Type", "Access_Method"]
        content = separated(view(report_id, line("Acta", counts, ["Journal", "Controlled", "Regular"]), shown=shown))
        self.clock.advance(10)
        importer = Importer(self.gateway.archive, self.settings(), "p", "LIB", self.clock(), Hints("", ""))
        with suppress(BadFile):
            (result,) = importer.run([("file", io.BytesIO(content))], {}, replaces=replaces, any_customer=True)
            self.used |= {(month, result.file.delivery.id) for month in months}
            self.emptied |= {(month, result.file.delivery.id) for month in MONTHS if replaces and month not in months}
            return result.file.delivery.id
        return None

    @precondition(lambda self: self.account != "none")
    @rule(file=FILES)
    def import_file(self, file):
        self.load(*file)
        self.check_held()

    def take_back(self, file_id):
        upkeep = self.upkeep
        upkeep.withdraw([file for file in upkeep.imports() if file.id == file_id], self.clock())
        for used in (self.used, self.emptied, *(backup.used for backup in self.backups)):
            used -= {(month, file) for month, file in used if file == file_id}
        self.check_held()

    @rule(number=st.integers(0, 3))
    def withdraw(self, number):
        for file in self.upkeep.imports()[number : number + 1]:
            self.take_back(file.id)

    @precondition(lambda self: self.account != "none")
    @rule(files=st.lists(FILES, min_size=1, max_size=2), order=st.sampled_from([1, -1]))
    def import_and_withdraw(self, files, order):
        self.upkeep.verify()
        before = self.held()
        file_ids = [self.load(*file) for file in files]
        for file_id in file_ids[::order]:
            self.take_back(file_id)
        assert self.held() == before

    @rule()
    def revert(self):
        """Going back to a copy that was empty is accepting a zero."""
        upkeep = self.upkeep
        shown = upkeep.reverts(self.clock())
        with self.gateway.database.reading() as connection:
            empty = {
                copy.id for copy in copies.find(connection, upkeep.archive.keys, Choice()) if not copy.state.has_usage
            }
        assert upkeep.revert(shown, self.clock()) == len(shown)
        self.release(str(revert.month) for revert in shown if revert.earlier_ids & empty)
        self.check_held()

    @rule(month=st.sampled_from(list(QUARTER)), change=st.sampled_from(["restates", "collapses", "loses"]))
    def accept_and_revert(self, month, change):
        self.upkeep.verify()
        before, used = with_usage(self.held()).get(str(month)), set(self.used)
        self.provider_changes([str(month)], change)
        self.accept()
        if before and before[0] is MonthState.USAGE and self.held().get(str(month)) != before:
            upkeep = self.upkeep
            owner = Job.of(self.settings(), "p", Requester("LIB", self.requestor), ReportRequest("JR1", "4"), QUARTER)
            own = Choice(account_ids=[owner.account(upkeep.archive.keys).id], first=month, last=month)
            upkeep.revert(Upkeep(upkeep.archive, upkeep.config, own).reverts(self.clock()), self.clock())
            assert self.held().get(str(month)) == before
            self.used |= {(str(month), file) for key, file in used if key == str(month)}
            self.ask(3)
            assert self.held().get(str(month)) == before

    @rule()
    def back_up(self):
        database = self.gateway.database
        with database.snapshot() as connection:
            content = b"".join(backups.Snapshot(database, connection, database.keys, self.clock()).dump())
        self.backups.append(Backup(content, set(self.used)))

    def merge_file(self, content):
        reader, archive = BackupReader(io.BytesIO(content)), self.gateway.archive
        self.clock.advance(10)
        batches = reader.batches(reader.frames(), archive.keys)
        return merge_backup(archive, self.settings(), reader.header.revision, batches, self.clock)

    @rule(number=st.integers(0, 9))
    def merge(self, number):
        backup, before = self.backups[number % len(self.backups)], self.held()
        self.merge_file(backup.content)
        self.used |= backup.used
        self.check_held()
        assert backup.has_more or self.held() == before
        rows, again = self.rows(), self.merge_file(backup.content)
        assert (again.added, again.mended, self.rows()) == ([], [], rows)

    @rule(
        trouble=st.sampled_from(["damage", "damage", "eviction", "loss"]), number=st.integers(0, 9), asks=st.booleans()
    )
    def lose_and_merge(self, trouble, number, asks):
        """Meanwhile the provider has nothing."""
        self.upkeep.verify()
        self.back_up()
        before, backup = self.held(), self.backups[-1]
        if trouble == "damage":
            self.damage(number, "block", is_verified=asks)
        elif trouble == "eviction":
            self.evict()
        else:
            self.lose_store()
        if asks:
            with patch.dict(self.true, dict.fromkeys(MONTHS, 0)):
                self.ask(3)
        self.merge_file(backup.content)
        self.used |= backup.used
        self.check_held()
        after = self.held()
        assert asks or after == before
        for month, (state, total) in with_usage(before).items():
            # Beside a copy that stays damaged, an empty reply makes a held-back month unknown.
            assert after.get(month) == (state, total) or (state is MonthState.PARTIAL and month not in after)

    @rule()
    def lose_store(self):
        """The librarian starts anew, so only the backups know of earlier usage."""
        with self.gateway.database.writing() as connection:
            for table in ARCHIVE:
                connection.execute(delete(table))
        self.used = set()
        self.note_loss()


def with_usage(held):
    return {month: (state, total) for month, (state, total) in held.items() if total}


TestOnlyCopy = OnlyCopy.TestCase
TestOnlyCopy.settings = settings(
    max_examples=settings().max_examples // 30,
    stateful_step_count=15,
    phases=[Phase.generate],  # Shrinking takes minutes.
)
