"""A thermal and a colour camera as one instrument. docs/python.md shows these names at work.

Each is imported when first used, so that `import heatlight` loads neither torch nor a camera SDK.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from heatlight.errors import HeatlightError
from heatlight.version import __version__

if TYPE_CHECKING:
    from heatlight.calibration.alignment import align_shot as align_shot
    from heatlight.calibration.files import load_calibration as load_calibration
    from heatlight.decompose.methods import decompose_pair as decompose_pair
    from heatlight.decompose.paper.batches import ordinal_labels as ordinal_labels
    from heatlight.decompose.paper.objective import edge_loss as edge_loss
    from heatlight.decompose.paper.objective import ordinal_loss as ordinal_loss
    from heatlight.decompose.paper.objective import reconstruction_loss as reconstruction_loss
    from heatlight.decompose.verdict import judge_pair as judge_pair
    from heatlight.imaging.reading import read_pair as read_pair
    from heatlight.model.board import Board as Board
    from heatlight.model.calibration import Calibration as Calibration
    from heatlight.model.decomposition import Decomposition as Decomposition
    from heatlight.model.decomposition import Verdict as Verdict
    from heatlight.model.hints import Hints as Hints
    from heatlight.model.pair import AlignedPair as AlignedPair
    from heatlight.model.pair import AlignmentReport as AlignmentReport
    from heatlight.model.reference import Reference as Reference
    from heatlight.model.shot import Shot as Shot
    from heatlight.rigs.rig import Rig as Rig
    from heatlight.rigs.rig import open_rig as open_rig
    from heatlight.storage.result import ResultRecord as ResultRecord
    from heatlight.storage.result import read_result as read_result
    from heatlight.storage.session import Session as Session
    from heatlight.workflows.calibrating.calibrate import CalibrationOutcome as CalibrationOutcome
    from heatlight.workflows.calibrating.calibrate import calibrate_folders as calibrate_folders
    from heatlight.workflows.calibrating.live import calibrate_rig as calibrate_rig
    from heatlight.workflows.capturing.field_day import FieldDay as FieldDay
    from heatlight.workflows.capturing.field_day import open_field_day as open_field_day
    from heatlight.workflows.capturing.reports import CaptureReport as CaptureReport
    from heatlight.workflows.capturing.series import capture_session as capture_session
    from heatlight.workflows.decomposing.batch import BatchReport as BatchReport
    from heatlight.workflows.decomposing.batch import decompose_session as decompose_session
    from heatlight.workflows.decomposing.correcting import correct_shot as correct_shot
    from heatlight.workflows.decomposing.one_shot import decompose_files as decompose_files
    from heatlight.workflows.decomposing.one_shot import decompose_shot as decompose_shot
    from heatlight.workflows.decomposing.options import DecomposeOptions as DecomposeOptions
    from heatlight.workflows.evaluating.evaluate import Evaluation as Evaluation
    from heatlight.workflows.evaluating.evaluate import evaluate_scenes as evaluate_scenes
    from heatlight.workflows.evaluating.trials import Trial as Trial
    from heatlight.workflows.exporting.dataset import SessionDataset as SessionDataset
    from heatlight.workflows.exporting.export import export_session as export_session
    from heatlight.workflows.exporting.plan import ExportReport as ExportReport
    from heatlight.workflows.importing.files import import_files as import_files
    from heatlight.workflows.importing.report import ImportReport as ImportReport
    from heatlight.workflows.splitting import Split as Split
    from heatlight.workflows.splitting import split as split
    from heatlight.workflows.verify import VerifyReport as VerifyReport
    from heatlight.workflows.verify import verify_session as verify_session

_MODULES = {
    "align_shot": "calibration.alignment",
    "load_calibration": "calibration.files",
    "decompose_pair": "decompose.methods",
    "ordinal_labels": "decompose.paper.batches",
    "edge_loss": "decompose.paper.objective",
    "ordinal_loss": "decompose.paper.objective",
    "reconstruction_loss": "decompose.paper.objective",
    "judge_pair": "decompose.verdict",
    "read_pair": "imaging.reading",
    "Board": "model.board",
    "Calibration": "model.calibration",
    "Decomposition": "model.decomposition",
    "Verdict": "model.decomposition",
    "Hints": "model.hints",
    "AlignedPair": "model.pair",
    "AlignmentReport": "model.pair",
    "Reference": "model.reference",
    "Shot": "model.shot",
    "Rig": "rigs.rig",
    "open_rig": "rigs.rig",
    "ResultRecord": "storage.result",
    "read_result": "storage.result",
    "Session": "storage.session",
    "CalibrationOutcome": "workflows.calibrating.calibrate",
    "calibrate_folders": "workflows.calibrating.calibrate",
    "calibrate_rig": "workflows.calibrating.live",
    "FieldDay": "workflows.capturing.field_day",
    "open_field_day": "workflows.capturing.field_day",
    "CaptureReport": "workflows.capturing.reports",
    "capture_session": "workflows.capturing.series",
    "BatchReport": "workflows.decomposing.batch",
    "decompose_session": "workflows.decomposing.batch",
    "correct_shot": "workflows.decomposing.correcting",
    "decompose_files": "workflows.decomposing.one_shot",
    "decompose_shot": "workflows.decomposing.one_shot",
    "DecomposeOptions": "workflows.decomposing.options",
    "Evaluation": "workflows.evaluating.evaluate",
    "evaluate_scenes": "workflows.evaluating.evaluate",
    "Trial": "workflows.evaluating.trials",
    "SessionDataset": "workflows.exporting.dataset",
    "export_session": "workflows.exporting.export",
    "ExportReport": "workflows.exporting.plan",
    "import_files": "workflows.importing.files",
    "ImportReport": "workflows.importing.report",
    "Split": "workflows.splitting",
    "split": "workflows.splitting",
    "VerifyReport": "workflows.verify",
    "verify_session": "workflows.verify",
}
__all__ = ["HeatlightError", "__version__", *_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'heatlight' has no attribute {name!r}")
    return getattr(import_module(f"heatlight.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
