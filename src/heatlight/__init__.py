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
    from heatlight.decompose.verdict import judge_pair as judge_pair
    from heatlight.imaging.reading import read_pair as read_pair
    from heatlight.model.board import Board as Board
    from heatlight.model.pair import AlignedPair as AlignedPair
    from heatlight.rigs.rig import open_rig as open_rig
    from heatlight.storage.result import read_result as read_result
    from heatlight.storage.session import Session as Session
    from heatlight.workflows.calibrating.calibrate import calibrate_folders as calibrate_folders
    from heatlight.workflows.calibrating.live import calibrate_rig as calibrate_rig
    from heatlight.workflows.capturing.field_day import open_field_day as open_field_day
    from heatlight.workflows.capturing.series import capture_session as capture_session
    from heatlight.workflows.decomposing.batch import decompose_session as decompose_session
    from heatlight.workflows.decomposing.one_shot import decompose_files as decompose_files
    from heatlight.workflows.decomposing.one_shot import decompose_shot as decompose_shot
    from heatlight.workflows.decomposing.options import DecomposeOptions as DecomposeOptions
    from heatlight.workflows.evaluating.evaluate import evaluate_scenes as evaluate_scenes
    from heatlight.workflows.exporting.dataset import SessionDataset as SessionDataset
    from heatlight.workflows.exporting.export import export_session as export_session
    from heatlight.workflows.importing.files import import_files as import_files
    from heatlight.workflows.verify import verify_session as verify_session

_MODULES = {
    "load_calibration": "calibration.files",
    "decompose_pair": "decompose.methods",
    "judge_pair": "decompose.verdict",
    "read_pair": "imaging.reading",
    "Board": "model.board",
    "AlignedPair": "model.pair",
    "open_rig": "rigs.rig",
    "Session": "storage.session",
    "align_shot": "calibration.alignment",
    "decompose_session": "workflows.decomposing.batch",
    "calibrate_folders": "workflows.calibrating.calibrate",
    "calibrate_rig": "workflows.calibrating.live",
    "open_field_day": "workflows.capturing.field_day",
    "capture_session": "workflows.capturing.series",
    "SessionDataset": "workflows.exporting.dataset",
    "decompose_files": "workflows.decomposing.one_shot",
    "decompose_shot": "workflows.decomposing.one_shot",
    "DecomposeOptions": "workflows.decomposing.options",
    "evaluate_scenes": "workflows.evaluating.evaluate",
    "export_session": "workflows.exporting.export",
    "import_files": "workflows.importing.files",
    "read_result": "storage.result",
    "verify_session": "workflows.verify",
}
__all__ = ["HeatlightError", "__version__", *_MODULES]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'heatlight' has no attribute {name!r}")
    return getattr(import_module(f"heatlight.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
