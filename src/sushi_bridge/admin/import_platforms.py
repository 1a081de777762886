"""Keeping an imported file from taking the place of another platform's usage unnoticed.

An account holds one copy of a report for a month, and copies are never added together. Names are compared only where
figures would be lost, since a platform may also have changed its name.
"""

from collections.abc import Collection, Iterable
from itertools import combinations, product

from sushi_bridge.admin.import_results import BadFile, Chosen, ReportFile
from sushi_bridge.archive.storage import Archive, Damaged
from sushi_bridge.formats.sheets.table import key_of
from sushi_bridge.model import blocks
from sushi_bridge.model.blocks import Block
from sushi_bridge.model.delivery import Delivery
from sushi_bridge.model.months import Month
from sushi_bridge.model.usage import as_item

_OWN_ACCOUNT = "Files are not added together, so give each platform an account or a provider of its own."

Platforms = dict[str, str]
"""Each name under its plain spelling."""


def check_together(files: Iterable[ReportFile]) -> None:
    """Raises BadFile for two files that have one report and month for different platforms."""
    for one, other in combinations(files, 2):
        if not _disagree(one, other):
            continue
        first, second = _of_file(one), _of_file(other)
        if first and second and first.keys().isdisjoint(second):
            raise BadFile(
                f'{one.delivery.file_name} is for "{min(first.values())}", but {other.delivery.file_name} has the same '
                f'months for "{min(second.values())}". {_OWN_ACCOUNT}'
            )


def check_against_held(
    archive: Archive, file: ReportFile, rivals: Collection[Delivery], how_to_replace: str, *, replaces: bool
) -> None:
    """Raises BadFile. To replace is to say that another name is the same platform, but a part never replaces all."""
    if not rivals:
        return
    own = _of_file(file)
    for rival in rivals:
        if not rival.file_name and not replaces:
            continue  # The API's usage stays, whatever the file holds.
        held = _of_delivery(archive, rival)
        lost = [name for key, name in held.items() if key not in own]
        if not own or not lost:
            continue
        name = file.delivery.file_name
        problem = f'{name}: it is for "{min(own.values())}", but the archive has these months for "{min(lost)}"'
        if len(lost) == len(held) and not replaces:
            raise BadFile(f"{problem}. {_OWN_ACCOUNT} If the two are one platform, {how_to_replace}.")
        if len(lost) < len(held) and "Platform" in file.summary.scope.filters:
            raise BadFile(f"{problem} too. Download it again without the filter Platform.")


def rivals_of(file: ReportFile, chosen: Chosen, months: Collection[Month]) -> list[Delivery]:
    """The deliveries that give other usage than the file for any of its reports in these months."""
    rivals = {}
    for plan, month in product(file.plans, months):
        held = chosen[plan.recipe.name].get(month)
        if held and held.total and held.plan.figures(month) != plan.figures(month):
            rivals.update({each.id: each for each in held.plan.deliveries})
    return list(rivals.values())


def _disagree(one: ReportFile, other: ReportFile) -> bool:
    months = one.known.keys() & other.known.keys()
    for own, theirs in product(one.plans, other.plans):
        if own.recipe.name == theirs.recipe.name and any(own.figures(each) != theirs.figures(each) for each in months):
            return True
    return False


def _of_file(file: ReportFile) -> Platforms:
    return _named_in(map(blocks.decode, file.blocks))


def _of_delivery(archive: Archive, delivery: Delivery) -> Platforms:
    """A damaged one has nothing to lose."""
    found: Platforms = {}
    try:
        for number in range(len(delivery.summaries)):
            found |= _named_in(archive.read_blocks(delivery, number))
    except Damaged:
        return {}
    return found


def _named_in(run: Iterable[Block]) -> Platforms:
    names = {as_item(item).platform for block in run for item in block.items}
    return {key_of(name): name for name in names if name}
