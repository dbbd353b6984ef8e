"""What an export is asked for, and what it then did."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from heatlight.errors import HeatlightError, OutputError, SessionError
from heatlight.model.calibration import Calibration
from heatlight.model.progress import Progress
from heatlight.storage.session import Annotation, Session
from heatlight.workflows.exporting.privacy import Privacy
from heatlight.workflows.exporting.source import PreparedShot


@dataclass(slots=True, kw_only=True)
class ExportReport:
    out: Path
    shots: list[str] = field(default_factory=list)  # those exported
    rejected: list[str] = field(default_factory=list)
    without_tag: list[str] = field(default_factory=list)  # left out for lack of the tags asked for
    failed: dict[str, str] = field(default_factory=dict)
    methods: dict[str, int] = field(default_factory=dict)  # how many results are by each
    without_result: list[str] = field(default_factory=list)
    results_kept: list[str] = field(default_factory=list)  # from before; the session has none
    outside_manifest: list[str] = field(default_factory=list)  # as an earlier export left them
    outdated: list[str] = field(default_factory=list)  # corrected since they were decomposed
    without_labels: list[str] = field(default_factory=list)  # pairs judged unusable
    edits_kept: list[str] = field(default_factory=list)  # the paths of files that the user edited
    card_kept: bool = False  # the README had been edited, so its figures were not updated
    rows_set_aside: int = 0  # the user's own cells, for which the manifest has no row now
    images: dict[str, str] = field(default_factory=dict)  # each shot's file, in an export of images
    scales: int = 0  # how many unrelated scales those are on


class ExportPlan:
    """The shots that go in, and how. Raises if the request cannot be met at all."""

    def __init__(
        self,
        session: Session,
        out: Path,
        *,
        method: str | None,
        tags: Sequence[str],
        calibration: Calibration | None,
        privacy: Privacy,
    ) -> None:
        session.require_every_note()
        self.session, self.method = session, method
        self.calibration, self.privacy = calibration, privacy
        self.report = ExportReport(out=out)
        self.annotations = session.annotations()
        self._stamps = session.corrections_stamps()
        self.shot_ids: list[str] = []
        wanted_tags = {tag.strip().casefold() for tag in tags}
        for shot_id in session.saved_shot_ids():
            annotation = self.annotations.setdefault(shot_id, Annotation())
            if annotation.rejected:
                self.report.rejected.append(shot_id)
            elif tags and wanted_tags.isdisjoint(map(str.casefold, annotation.tags)):
                self.report.without_tag.append(shot_id)
            else:
                self.shot_ids.append(shot_id)
        if self.report.without_tag and not self.shot_ids:
            known = sorted(
                {tag for i in self.report.without_tag for tag in self.annotations[i].tags}
            )
            raise SessionError(
                f"No kept shot in {session.path} has the tag {' or '.join(map(repr, tags))}. "
                f"Its tags are: {', '.join(map(repr, known)) or 'none'}."
            )

    def has_results(self) -> bool:
        return any(next(self.session.results(i, self.method), None) for i in self.shot_ids)

    def lack_of_results(self) -> SessionError:
        by, option = (f" by {self.method}", f" --method {self.method}") if self.method else ("", "")
        return SessionError(
            f"No shot to export has a result{by}. Run `heatlight decompose SESSION{option}` first."
        )

    def lack_of_shots(self) -> SessionError:
        cause = "Every shot is rejected" if self.report.rejected else "There is no shot"
        return SessionError(
            f"{cause} in {self.session.path}. Capture, import or keep some, then export."
        )

    def each_shot(self, progress: Progress) -> Iterator[str]:
        for done, shot_id in enumerate(self.shot_ids):
            progress("Exporting", done, len(self.shot_ids))
            yield shot_id
        progress("Exporting", len(self.shot_ids), len(self.shot_ids))

    @contextmanager
    def failing_alone(self, shot_id: str) -> Iterator[None]:
        """Whatever is wrong with one shot, the others are exported. A failing disk stops all."""
        try:
            yield
        except OutputError:
            raise
        except Exception as error:
            known = isinstance(error, HeatlightError)
            self.report.failed[shot_id] = str(error) if known else f"Unexpected failure: {error!r}"

    def count(self, prepared: PreparedShot) -> None:
        """Enter a shot that has been written."""
        self.report.shots.append(prepared.shot_id)
        if record := prepared.record:
            self.report.methods[record.method] = self.report.methods.get(record.method, 0) + 1
            if record.corrections != self._stamps.get(prepared.shot_id):
                self.report.outdated.append(prepared.shot_id)
        else:
            self.report.without_result.append(prepared.shot_id)
