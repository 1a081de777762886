"""What puts the archive's months out of reach or at risk: sets that wait for a move, no backup, and no room."""

from collections.abc import Iterator

from sushi_bridge.admin.attention.findings import Cause, Finder, Finding
from sushi_bridge.admin.sets import UnreachedSets, name_totals, set_of
from sushi_bridge.model.months import MonthRange
from sushi_bridge.model.times import name_time
from sushi_bridge.months.dates import first_kept
from sushi_bridge.store import copies, counters, deliveries, sweep

_NO_BACKUP = "Run `sushi-bridge backup --config FILE -o OUT`, and keep the file and the key elsewhere."
_FULL = "Raise `max_store_mib` in `[harvest]`, or remove old months with `sushi-bridge archive delete`."
_UNMOVED = (
    "If the months are this customer's, do what their line says. Until then the ERM does not get them. "
    "If they are not, acknowledge this entry, or delete only that set with `sushi-bridge archive delete --set`."
)
_SPLIT = (
    "Ask the provider whether each figure is for only a part of the month. If so, do what the line says. "
    "If not, move the months without `--add`, and the newer copy counts."
)


class ArchiveFinder(Finder):
    def find_all(self) -> list[Finding]:
        return [*self.unmoved(), *self._in_no_backup(), *self._full_store()]

    def unmoved(self) -> Iterator[Finding]:
        for account, source, waiting, split, way in UnreachedSets(self._connection, self._config, self._keys).find():
            whose = account.provider, account.label
            if waiting:
                months = sorted(map(str, waiting))
                key = self._keys.name(Cause.UNMOVED, account.id, source, months[-1])
                detail = (
                    f"{source} has usage in set {set_of(account.id)}, which no request reaches. {way.instruction()}"
                )
                yield Finding(key, Cause.UNMOVED, detail, _UNMOVED, *whose, months)
            if split:
                key = self._keys.name(Cause.SPLIT, account.id, source, str(split.month))
                detail = f"The old and the present set have {name_totals(split)}. {way.instruction('--add')}"
                yield Finding(key, Cause.SPLIT, detail, _SPLIT, *whose, [str(split.month)])

    def _in_no_backup(self) -> Iterator[Finding]:
        since = counters.last_backup_at(self._connection)
        last = f"The last backup is of {name_time(since)}." if since else "There is no backup."
        for provider, first, latest in copies.only_here(self._connection, since, first_kept(self._now)):
            months = MonthRange.read(first, latest)
            detail = f"The archive has usage in {months} that the provider no longer has, or need not keep. {last}"
            yield Finding(
                self._keys.name(Cause.NO_BACKUP, provider, since), Cause.NO_BACKUP, detail, _NO_BACKUP, provider
            )

    def _full_store(self) -> Iterator[Finding]:
        allowed = self._config.harvest.max_store_mib
        if sweep.stored_bytes(self._connection, "deliveries") <= allowed * 2**20:
            return  # Telling whose months they are would take a pass over all copies.
        used = deliveries.size(self._connection).configured / 2**20
        if used > allowed:
            detail = f"The configured accounts' months take {used:,.1f} of {allowed:,} MiB. None of them is removed."
            yield Finding(self._keys.name(Cause.FULL, allowed), Cause.FULL, detail, _FULL)
