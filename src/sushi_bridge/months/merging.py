"""What becomes of a month's copies when a backup's are added to them.

The store keeps what it has decided. It takes the copies that it lacks, and gets back those that are damaged or evicted.
The current copies of both sides then arrive once more, in their old order, so that placing.py decides between them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from sushi_bridge.months.copies import LOST, Copy, ReportCopy, Status
from sushi_bridge.months.placing import Handover, Placement, Plans

_HISTORY = (Status.REPLACED, Status.REVERTED, Status.WITHDRAWN)


class MergedMonth(NamedTuple):
    copies: Sequence[Copy]  # all that the month is to have
    heirs: dict[str, str]  # For the ID of a copy of either side, the one that now records who was given its figures.
    handovers: Sequence[Handover] = ()
    is_added: bool = False
    is_mended: bool = False


def merge(own: Sequence[Copy], saved: Sequence[Copy], plans: Plans, now: float) -> MergedMonth:
    """`own` are the store's copies of one account, source and month, and `saved` are the backup's."""
    if not own:
        return MergedMonth(saved, {copy.id: copy.id for copy in saved}, is_added=True)
    mended = {copy.id: whole for copy in own if (whole := _mended(copy, saved))}
    kept = [mended.get(copy.id, copy) for copy in own]
    heirs, taken = {}, []
    for copy in saved:
        if same := next((held for held in kept if _stands_for(held, copy, plans)), None):
            heirs[copy.id] = same.id
        elif _is_wanted(copy, kept):
            taken.append(_with_free_id(copy, kept))
            heirs[copy.id] = taken[-1].id
    if not (mended or taken):
        return MergedMonth(own, heirs)

    if any(_was_reverted_to(copy, own) for copy in own):
        kept = [_as_spare(copy) if copy.id in mended else copy for copy in kept]
        taken = [_as_spare(copy) for copy in taken]
    merged = MergedMonth([*kept, *taken], heirs, is_added=bool(taken), is_mended=bool(mended))
    if not any(copy.is_current for copy in merged.copies if copy not in own):
        return merged
    accepted = {copy.id for copy in own if _was_accepted(copy, own, plans, now)}
    for copy in saved:
        if copy.id in heirs and (_was_accepted(copy, saved, plans, now) or _was_reverted_to(copy, saved)):
            accepted.add(heirs[copy.id])
    reverted = [copy for copy in taken if copy.status is Status.REVERTED]
    return _placed_anew(merged, accepted, reverted, plans, now)


def _mended(lost: Copy, saved: Sequence[Copy]) -> Copy | None:
    """A copy keeps its ID when the same figures come again, so the backup may have them in another delivery."""
    if lost.status not in LOST:
        return None
    for copy in saved:
        is_same = copy.delivery == lost.delivery or (copy.id == lost.id and copy.state is lost.state)
        if is_same and copy.status not in LOST:
            status = Status.FOREIGN if copy.status is Status.FOREIGN else Status.CURRENT
            return replace(lost, status=status, delivery=copy.delivery, release=copy.release)
    return None


def _stands_for(held: Copy, saved: Copy, plans: Plans) -> bool:
    """Whether it is that copy, or has all its figures and is no older."""
    if held.delivery and held.delivery == saved.delivery:
        return True
    if held.is_imported != saved.is_imported or held.fetched_at < saved.fetched_at:
        return False
    if held.id == saved.id:
        return True
    if held.status in (*LOST, Status.FOREIGN) or saved.status in (*LOST, Status.REVERTED):
        return False
    own, others = plans[held.delivery], plans[saved.delivery]
    if (held.state, held.origin) != (saved.state, saved.origin) or not own.keys() >= others.keys():
        return False
    for report, plan in others.items():
        newer, older = ReportCopy(held, own[report]), ReportCopy(saved, plan)
        is_less = newer.is_barer_than(older) or newer.is_whole < older.is_whole
        if is_less or newer.figures != older.figures:
            return False
    return True


def _is_wanted(saved: Copy, kept: Sequence[Copy]) -> bool:
    """A reply that was empty or had to yield is of no use once the provider has spoken again."""
    is_only_usage = saved.state.has_usage and not any(copy.state.has_usage for copy in kept)
    if is_only_usage or saved.status in LOST:
        return is_only_usage
    if saved.is_imported or saved.status in _HISTORY:
        return True
    if saved.state.has_usage and saved.status in (Status.CURRENT, Status.SPARE):
        return True
    if saved.is_current and saved.state.is_known and not any(copy.state.is_known for copy in kept):
        return True
    replies = [copy for copy in kept if not copy.is_imported and copy.status is not Status.EVICTED]
    return all(copy.fetched_at < saved.fetched_at for copy in replies)


def _with_free_id(saved: Copy, kept: Sequence[Copy]) -> Copy:
    """The store may have an earlier state of it, as when its month was not ready yet."""
    if any(copy.id == saved.id for copy in kept):
        return replace(saved, id=f"{saved.id}-{saved.delivery}")
    return saved


def _as_spare(copy: Copy) -> Copy:
    return replace(copy, status=Status.SPARE) if copy.is_current else copy


def _follows_loss(copy: Copy, side: Sequence[Copy]) -> bool:
    """It may then count only because nothing was there to hold it back."""
    return any(old.status in LOST and old.state.has_usage and old.arrived_at < copy.arrived_at for old in side)


def _was_reverted_to(copy: Copy, side: Sequence[Copy]) -> bool:
    reverted_at = max((old.replaced_at for old in side if old.status is Status.REVERTED), default=0)
    if not (copy.is_current and reverted_at):
        return False
    return copy.arrived_at < reverted_at or not _follows_loss(copy, side)


def _was_accepted(copy: Copy, side: Sequence[Copy], plans: Plans, now: float) -> bool:
    """Whether it has replaced a copy beside which it would be held back. Only the librarian can have let it."""
    if not copy.is_current:
        return False
    since = copy.arrived_at if _follows_loss(copy, side) else 0
    for old in side:
        if old.replaced_at > since and old.status is not Status.WITHDRAWN and old.arrived_at < copy.arrived_at:
            trial = Placement([replace(old, status=Status.CURRENT)], plans, now)
            trial.add(copy)
            if any(placed.status is Status.HELD_BACK for placed in trial.saved):
                return True
    return False


def _placed_anew(
    merged: MergedMonth, accepted: set[str], reverted: Sequence[Copy], plans: Plans, now: float
) -> MergedMonth:
    """The other replies stay out of it, since they would seem older than those that arrive."""
    first, *later = sorted((copy for copy in merged.copies if copy.is_current), key=lambda copy: copy.arrived_at)
    files = [copy for copy in merged.copies if copy.is_imported and not copy.is_current]
    placement = Placement([first, *files, *reverted], plans, now)
    for copy in later:
        placement.add(copy)
        if copy.id in accepted:
            placement.accept(copy.id)

    before = {copy.id: copy for copy in merged.copies}
    after = {key: _as_spare(copy) if key != first.id else copy for key, copy in before.items()}
    for copy in placement.saved:
        after[copy.id] = replace(copy, checked_at=before[copy.id].checked_at) if copy.is_imported else copy
    successors = {}  # A reply that repeats the figures of another takes over its ID.
    for copy in placement.saved:
        for repeat in later:
            if repeat.delivery == copy.delivery and repeat.id != copy.id:
                successors[repeat.id] = copy.id
    has_usage = any(copy.is_current and copy.state.has_usage for copy in after.values())
    copies = [copy for key, copy in after.items() if key not in successors]
    copies = [copy for copy in copies if not (has_usage and copy.status is Status.EVICTED)]
    heirs = {key: successors.get(heir, heir) for key, heir in merged.heirs.items()}
    return merged._replace(copies=copies, heirs=heirs | successors, handovers=placement.handovers)
