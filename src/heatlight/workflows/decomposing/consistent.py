"""Making a session's finished results agree with each other."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from heatlight.decompose.consistency.joint import Group, solve_groups
from heatlight.decompose.consistency.overlaps import find_ties
from heatlight.decompose.consistency.views import make_view
from heatlight.errors import InputError
from heatlight.model.progress import Progress
from heatlight.model.reference import Reference
from heatlight.storage.result import (
    RECORD_NAME,
    Consistency,
    read_record,
    read_result,
    read_whole_record,
)
from heatlight.storage.session import Session
from heatlight.workflows.decomposing.results import write_result
from heatlight.workflows.exporting.source import prepare_shot


@dataclass(frozen=True, slots=True, kw_only=True)
class TiedShots:
    shots: list[str]  # on one scale
    is_absolute: bool
    difference_before: float  # the median at the matched points, as a share
    difference: float
    reference_spread: float  # how far their references disagree, as a share


@dataclass(frozen=True, slots=True, kw_only=True)
class ConsistencyReport:
    groups: list[TiedShots] = field(default_factory=list)
    untied: list[str] = field(default_factory=list)  # each keeps its own result and scale


def make_consistent(
    session: Session, folders: Mapping[str, Path], key: str, progress: Progress
) -> ConsistencyReport:
    """Give each shot, from its result in `folders`, a second one under `key` as its latest."""
    shot_ids, views = [], []
    for done, (shot_id, folder) in enumerate(folders.items()):
        progress("Finding features", done, len(folders))
        record = read_record(folder)
        if not record.forced:  # the albedo of a refused pair would spoil its neighbours'
            reference = Reference.parse(text) if (text := record.options.reference) else None
            views.append(make_view(read_result(folder), reference))
            shot_ids.append(shot_id)
    ties = find_ties(views, progress)
    neighbours: dict[str, list[str]] = {shot_id: [] for shot_id in folders}
    for first, second in sorted(ties):
        neighbours[shot_ids[first]].append(shot_ids[second])
        neighbours[shot_ids[second]].append(shot_ids[first])
    written = 0

    def write(members: Mapping[str, int], group: Group | None) -> None:
        nonlocal written
        digest = hashlib.sha256()
        for shot_id in members:
            digest.update((folders[shot_id] / RECORD_NAME).read_bytes())
            digest.update(str(neighbours[shot_id]).encode())
        for shot_id, index in members.items():
            progress("Writing", written, len(folders))
            outcome = Consistency(group=digest.hexdigest()[:12], tied_to=tuple(neighbours[shot_id]))
            _write(session, folders[shot_id], key, outcome, group, index)
            session.mark_latest(shot_id, key)
            written += 1

    report = ConsistencyReport(
        untied=[shot_id for shot_id in folders if not neighbours[shot_id]],
    )
    for group in solve_groups(views, ties):
        members = {shot_ids[index]: index for index in group.changes}
        write(members, group)
        report.groups.append(
            TiedShots(
                shots=list(members),
                is_absolute=group.is_absolute,
                difference_before=group.difference_before,
                difference=group.difference,
                reference_spread=group.reference_spread,
            )
        )
    for shot_id in report.untied:
        write({shot_id: 0}, None)
    return report


def _write(
    session: Session, source: Path, key: str, outcome: Consistency, group: Group | None, index: int
) -> None:
    folder = session.result_folder(source.name, key)
    with suppress(InputError):
        if read_whole_record(folder).consistency == outcome:
            return
    pair = prepare_shot(session, source.name, results=[source]).pair
    result = group.corrected(index, read_result(source)) if group else read_result(source)
    scale = "absolute" if result.is_absolute else "relative"
    changes = {"key": key, "consistency": outcome, "scale": scale}
    write_result(folder, pair, result, read_record(source).model_copy(update=changes))
