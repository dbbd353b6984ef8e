"""Making the finished results of overlapping shots agree with each other."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count

from heatlight.decompose.consistency.joint import Group, solve_groups
from heatlight.decompose.consistency.matching import find_overlaps
from heatlight.decompose.consistency.views import ViewStore, make_view
from heatlight.imaging.reading import read_pixels
from heatlight.model.corrections import parse_references
from heatlight.model.progress import Progress
from heatlight.storage import result as stored
from heatlight.storage.freshness import TIED_SUFFIX
from heatlight.storage.result import Consistency, ResultRecord, read_record, read_result
from heatlight.workflows.decomposing.jobs import BatchJob
from heatlight.workflows.decomposing.one_pair import aligned_as, write_result


@dataclass(frozen=True, slots=True)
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


def make_consistent(finished: Sequence[BatchJob], progress: Progress) -> ConsistencyReport:
    """Give each job, from its separate result, a tied one. In a session it becomes the latest."""
    records = {job: read_record(job.folder) for job in finished}
    # The albedo of a refused pair would spoil its neighbours'.
    jobs = [job for job in finished if not records[job].forced]
    neighbours: dict[BatchJob, list[str]] = {job: [] for job in finished}
    report, written = ConsistencyReport(), count()

    def write(members: list[BatchJob], group: Group | None = None) -> None:
        """A result that was already made from just the same group is left as it is."""
        made_from = [(x.name, records[x].identity().model_dump(), neighbours[x]) for x in members]
        digest = hashlib.sha256(repr(made_from).encode()).hexdigest()[:12]
        for number, job in enumerate(members):
            progress("Writing", next(written), len(finished))
            tied = Consistency(group=digest, tied_to=tuple(neighbours[job]))
            changes = {"key": f"{records[job].key}{TIED_SUFFIX}", "consistency": tied}
            record = records[job].model_copy(update=changes)
            earlier = stored.whole_record_in(job.tied_folder)
            if not (earlier and earlier.consistency == tied):
                if group:
                    _write_tied(job, record, group, group.members[number])
                else:
                    stored.copy_result(job.folder, job.tied_folder, record)
            if job.session:
                job.session.mark_latest(job.name, job.tied_folder.parent.name)

    with closing(ViewStore(finished[0].folder.parent)) as views:
        for done, job in enumerate(jobs):
            progress("Finding features", done, len(jobs))
            patches = parse_references(records[job].options.reference)
            views.append(make_view(read_result(job.folder), next(iter(patches), None)))
        overlaps = find_overlaps(views, progress)
        for first, second in sorted(overlaps):
            neighbours[jobs[first]].append(jobs[second].name)
            neighbours[jobs[second]].append(jobs[first].name)
        for group in solve_groups(views, overlaps):
            members = [jobs[index] for index in group.members]
            anchors = (records[job] for job in members if records[job].options.reference)
            group.is_absolute &= all(anchor.scale == "absolute" for anchor in anchors)
            write(members, group)
            figures = group.difference_before, group.difference, group.reference_spread
            report.groups.append(TiedShots([x.name for x in members], group.is_absolute, *figures))
    for job in finished:
        if not neighbours[job]:
            report.untied.append(job.name)
            write([job])
    stored.remove_leftovers({job.tied_folder for job in finished})
    return report


def _write_tied(job: BatchJob, record: ResultRecord, group: Group, index: int) -> None:
    shot, used = job.read(), record.options
    # Tone curves are never shared: a shot is linear if it is raw, or by its own patches.
    is_linear = record.scale == "absolute" or not shot.visible_camera.tone_curved
    scale = "absolute" if group.is_absolute and is_linear else "relative"
    pair = aligned_as(shot, job.folder, used)[0]
    result = group.corrected(index, read_result(job.folder))
    depth = read_pixels(job.folder / stored.DEPTH_NAME) if used.depth else None
    write_result(job.tied_folder, pair, result, record.model_copy(update={"scale": scale}), depth)
