import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import click

from sushi_bridge.accounts import AccountRef, Requester, account_of
from sushi_bridge.admin.upkeep import Contents, ImportedFile, Restatement, Revert, Upkeep
from sushi_bridge.archive import Archive
from sushi_bridge.cli import output, progress
from sushi_bridge.cli.choosing import Actions, Wanted
from sushi_bridge.cli.running import opened_archive
from sushi_bridge.config import Config
from sushi_bridge.model.months import MonthState, name_months
from sushi_bridge.model.notices import Unusable
from sushi_bridge.model.text import natural_order, printable
from sushi_bridge.model.times import name_time
from sushi_bridge.months.copies import ACCEPTABLE, Status
from sushi_bridge.months.outcomes import IMPORTED, WITHHELD
from sushi_bridge.store import deliveries, replies
from sushi_bridge.store.accounts import Choice

_SET_CHARACTERS = 6
_ID_CHARACTERS = 12

_NOTES = {
    IMPORTED: "imported",
    MonthState.PARTIAL: "partial",
    MonthState.LEFT_OUT: "left out",
    MonthState.NOT_READY: "not ready",
    MonthState.GONE: "no longer held by the provider",
    Status.HELD_BACK: "an empty or partial copy is held back",
    Status.FOREIGN: "another institution's report is held back",
    Status.REVERTED: "a later copy is reverted",
    Status.WITHDRAWN: "a file is withdrawn",
    Status.EVICTED: "removed for room",
    Status.REPLACED: "an earlier copy is kept",
    Status.DAMAGED: "a damaged copy is set aside",
    WITHHELD: "withheld since the provider refused the credentials",
}

_set = click.option("--set", "chosen_set", default="", metavar="SET", help="One of the account's sets, as listed.")
_yes = click.option("--yes", is_flag=True, help="Do not ask for confirmation.")

run = Actions("Look after the months that the gateway keeps.", _set)


@run.action("list")
def list_months(wanted: Wanted) -> int:
    """The months that are held. This is the default."""
    with _opened(wanted) as upkeep:
        output.print_rows(list(map(_fields, upkeep.contents())), wanted.form, "The archive holds no such months.")
        _print_remarks(upkeep)
    return 0


@run.action("restatements")
def list_restatements(wanted: Wanted) -> int:
    """The months whose figures have changed, and who was given the old ones."""
    with _opened(wanted) as upkeep:
        rows = list(map(_restatement_fields, upkeep.restatements()))
    output.print_rows(rows, wanted.form, "No month has been restated.")
    return 0


@run.action("accept")
@_yes
def accept(wanted: Wanted, yes: bool) -> int:
    """Let the copies that were held back replace the held months."""
    with _opened(wanted) as upkeep:
        held_back = [entry for entry in upkeep.contents() if any(map(entry.months.get, ACCEPTABLE))]
        if not held_back:
            raise Unusable("accept: no copy of these months is held back")
        if not _is_confirmed(
            "accept", "The ERM will get the copies that are held back.", map(_fields, held_back), yes=yes
        ):
            return 1
        print(f"Months accepted: {upkeep.accept(held_back, time.time())}")
    return 0


@run.action("revert")
@_yes
def revert(wanted: Wanted, yes: bool) -> int:
    """Let the earlier copy of restated months count again."""
    if not (wanted.provider and wanted.account and wanted.begin and wanted.end):
        raise Unusable("revert: expected --provider, --account, --begin and --end")
    with _opened(wanted) as upkeep:
        reverts = upkeep.reverts(time.time())
        if not reverts:
            raise Unusable("revert: none of these months has an earlier copy")
        if not _is_confirmed("revert", "The ERM will get the earlier figures.", map(_revert_fields, reverts), yes=yes):
            return 1
        done = upkeep.revert(reverts, time.time())
    print(f"Months reverted: {done}")
    if done < len(reverts):
        print("The others have changed since they were shown, and are left as they are.")
    return int(done < len(reverts))


@run.action("imports")
def list_imports(wanted: Wanted) -> int:
    """Each imported file, with its ID."""
    with _opened(wanted) as upkeep:
        output.print_rows(list(map(_import_fields, upkeep.imports())), wanted.form, "No file has been imported.")
    return 0


@run.action("withdraw")
@click.argument("starts", nargs=-1, required=True, metavar="ID...")
@_yes
def withdraw(wanted: Wanted, starts: Sequence[str], yes: bool) -> int:
    """Take imported files back."""
    with _opened(wanted) as upkeep:
        imports, chosen = [file for file in upkeep.imports() if not file.is_withdrawn], []
        for start in dict.fromkeys(starts):
            matches = [file for file in imports if start and file.id.startswith(start.lower())]
            if len({file.id for file in matches}) != 1:
                raise Unusable(f'withdraw: expected one file whose ID starts with "{start}", as `imports` lists them')
            chosen += [file for file in matches if file not in chosen]
        question = "Whatever these files have displaced will count again."
        if not _is_confirmed("withdraw", question, map(_import_fields, chosen), yes=yes):
            return 1
        upkeep.withdraw(chosen, time.time())
    print(f"Files withdrawn: {len(chosen)}")
    return 0


@run.action("verify")
def verify(wanted: Wanted) -> int:
    """Read every block of the whole archive."""
    with _opened(wanted) as upkeep, progress.waiting("Checking"):
        lines = upkeep.verify()
    if not lines:
        print("The archive is whole.")
        return 0
    print(lines[0].capitalize(), *map(printable, lines[1:]), sep="\n")
    print("They are set aside. Run `sushi-bridge restore --merge` with a backup, or harvest or import them again.")
    return 1


@run.action("delete")
@_yes
def delete(wanted: Wanted, yes: bool) -> int:
    """Delete months for good."""
    if not wanted.provider:
        raise Unusable("delete: expected --provider NAME")
    with _opened(wanted) as upkeep:
        contents, question = upkeep.contents(), "These months will be deleted for good. The provider may not have them."
        if not _is_confirmed("delete", question, map(_fields, contents), yes=yes):
            return 1
        upkeep.delete(contents, time.time())
    print(f"Months deleted: {_count(contents)}")
    return 0


@run.action("move")
@click.option("--to-provider", default="", metavar="NAME")
@click.option("--to-account", default="", metavar="ID")
@_yes
def move(wanted: Wanted, to_provider: str, to_account: str, yes: bool) -> int:
    """Give months to another provider name or account."""
    if not wanted.provider:
        raise Unusable("move: expected --provider NAME")
    with _opened(wanted) as upkeep:
        provider = to_provider or wanted.provider
        target = _target(upkeep.archive, wanted, provider, to_account)
        # An account's ID starts with its provider's name, and a member's with its consortium's ID. The start changes.
        new_start, destination = f"{provider}/", provider
        if target:
            new_start, destination = target.id, f"{target.label} at {provider}"
        old_starts = sorted(set(upkeep.choice.account_ids or [f"{wanted.provider}/"]) - {new_start})
        if not old_starts:
            raise Unusable("move: expected --to-provider or --to-account with another name than the present one")
        contents = [entry for entry in upkeep.contents() if entry.account.id.startswith(tuple(old_starts))]
        if target:
            _check_one_set(contents)
        else:
            _name_lacking_accounts(contents, wanted.settings, provider)
        question = f"These months will go to {destination}."
        if in_common := upkeep.months_in_common(old_starts, new_start):
            question += f" It has {in_common} of them already; of each, the newer copy with usage will count."
        if not _is_confirmed("move", question, map(_fields, contents), yes=yes):
            return 1
        upkeep.move(contents, old_starts, new_start, target)
    print(f"Months moved: {_count(contents)}")
    return 0


@contextmanager
def _opened(wanted: Wanted) -> Iterator[Upkeep]:
    with opened_archive(wanted.settings) as archive:
        choice = wanted.choice(archive)
        yield Upkeep(archive, wanted.settings, _narrowed(choice, wanted.chosen_set) if wanted.chosen_set else choice)


def _set_of(account_id: str) -> str:
    """It tells apart the months that were fetched under one ID with different credentials."""
    return account_id.split("/")[1][:_SET_CHARACTERS]


def _narrowed(choice: Choice, wanted: str) -> Choice:
    if not choice.account_ids:
        raise Unusable("--set: expected --account too")
    ids = [each for each in choice.account_ids if _set_of(each) == wanted.lower()]
    if not ids:
        raise Unusable(f"--set {wanted}: expected a set that `archive` lists for this account")
    return replace(choice, account_ids=ids)


def _fields(entry: Contents) -> dict[str, str]:
    notes = [f"{words}: {name_months(entry.months[key])}" for key, words in _NOTES.items() if entry.months.get(key)]
    return {
        "account": entry.account.label,
        "provider": entry.account.provider,
        "set": _set_of(entry.account.id),
        "credentials": "configured" if entry.account.is_configured else "the request's",
        "source": entry.source,
        "with_usage": name_months(entry.months[MonthState.USAGE] | entry.months[MonthState.PARTIAL]),
        "no_usage": name_months(entry.months[MonthState.NO_USAGE]),
        "last_fetched": name_time(entry.fetched_at),
        "notes": "; ".join(notes),
    }


def _restatement_fields(restated: Restatement) -> dict[str, str]:
    return {
        "account": restated.account.label,
        "provider": restated.account.provider,
        "month": str(restated.copy.month),
        "noticed": name_time(restated.copy.replaced_at),
        "old_figures_given_to": restated.recipients or "nobody",
        "changes": "; ".join(map(str, restated.copy.changes)) or "left out",
    }


def _revert_fields(revert: Revert) -> dict[str, str]:
    changes = [str(change) for copy in revert.reverted for change in copy.changes]
    whose = {"account": revert.account.label, "provider": revert.account.provider}
    return whose | {"source": revert.source, "month": str(revert.month), "changes": "; ".join(changes)}


def _import_fields(file: ImportedFile) -> dict[str, str]:
    return {
        "id": file.id[:_ID_CHARACTERS],
        "account": file.account.label,
        "provider": file.account.provider,
        "file": file.name,
        "institution": file.institution,
        "months": name_months(file.months),
        "imported": name_time(file.imported_at),
        "notes": "withdrawn" if file.is_withdrawn else "",
    }


def _print_remarks(upkeep: Upkeep) -> None:
    with upkeep.archive.database.reading() as connection:
        size, unclaimed = deliveries.size(connection), len(replies.unclaimed_scopes(connection))
    allowed = upkeep.config.harvest.max_store_mib
    print(f"The archive takes {sum(size) / 2**20:,.1f} of {allowed:,} MiB.", file=sys.stderr)
    if size.configured > allowed * 2**20:
        print("The store is full. Nothing is lost, but raise max_store_mib or delete months.", file=sys.stderr)
    if unclaimed:
        print(f"Replies of version 0.2.0 that wait for their client's credentials: {unclaimed}.", file=sys.stderr)


def _is_confirmed(action: str, question: str, shown: Iterable[dict[str, str]], *, yes: bool) -> bool:
    if not (rows := list(shown)):
        raise Unusable(f"{action}: the archive holds no such months")
    output.print_rows(rows, "table", "")
    if yes:
        return True
    try:
        is_confirmed = input(f"{question} Type yes to go on: ").strip().lower() == "yes"
    except EOFError:
        raise Unusable(f"{action}: expected yes on standard input, or --yes") from None
    if not is_confirmed:
        print("Nothing was changed.")
    return is_confirmed


def _count(contents: Sequence[Contents]) -> int:
    return sum(len(entry.all_months) for entry in contents)


def _check_one_set(contents: Sequence[Contents]) -> None:
    sets = sorted({_set_of(entry.account.id) for entry in contents})
    if len(sets) > 1:
        output.print_rows(list(map(_fields, contents)), "table", "")
        raise Unusable(f"move: the sets may be of different customers; expected --set with one of {', '.join(sets)}")


def _name_lacking_accounts(contents: Sequence[Contents], settings: Config, provider: str) -> None:
    accounts = [entry.account for entry in contents if not entry.account.is_member]
    labels = {account.label for account in accounts if account.is_configured}
    lacking = sorted((each for each in labels if not settings.account(provider, each)), key=natural_order)
    if lacking:
        print(printable(f"Add these accounts to {provider}, or nobody gets their months: {', '.join(lacking)}"))


def _target(archive: Archive, wanted: Wanted, provider: str, to_account: str) -> AccountRef | None:
    """The account that months are moved to, or None where a whole provider moves."""
    settings = wanted.settings
    if wanted.begin or wanted.end:
        raise Unusable("move: all months of an account move together, so expected no --begin or --end")
    if provider not in settings.providers:
        raise Unusable(f"move: expected --to-provider with one of {', '.join(settings.providers)}")
    if to_account and not wanted.account:
        raise Unusable("move: --to-account needs --account")
    label = to_account or wanted.account
    if not label:
        return None
    if not settings.account(provider, label):
        raise Unusable(f"move: expected a [providers.{provider}.accounts.{label}] table to move to")
    return account_of(settings, archive.keys, provider, Requester(label))
