"""`heatlight decompose`."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typing_extensions import Unpack

from heatlight.cli import console
from heatlight.cli.console import JsonFlag, PairsOption, finish, note, progress, with_remedy
from heatlight.decompose.table import DEFAULT_METHOD, METHODS
from heatlight.errors import InputError, UsageError
from heatlight.model.camera_info import ReadingOptions
from heatlight.model.text import printable

if TYPE_CHECKING:
    from heatlight.storage.video_result import VideoRecord
    from heatlight.workflows.decomposing.batch import BatchReport
    from heatlight.workflows.decomposing.consistent import ConsistencyReport
    from heatlight.workflows.decomposing.options import DecomposeOptions
    from heatlight.workflows.video.watching import VideoOptions

_ONLY_STILLS = "is for still images, and this is a video. Leave it out."
_MOST_UNMATCHED = 10
_MOST_REFERENCE_SPREAD = 0.1


@console.reads_files
def decompose(
    source: Annotated[
        Path,
        typer.Argument(
            help="A visible image, video or orthomosaic, a FLIR JPEG, a session, or a folder."
        ),
    ],
    thermal: Annotated[
        Path | None, typer.Argument(help="The thermal image or recording, or a folder.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the results go. A session keeps its own."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(METHODS),
            help=f"{DEFAULT_METHOD} by default. direct is rougher, and instant.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    calibration: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this in place of the shots' own.")
    ] = None,
    distance: Annotated[
        float | None, typer.Option(metavar="M", help="The working distance in metres, or inf.")
    ] = None,
    depth: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The photograph's depth map in metres, for parallax."),
    ] = None,
    refine: Annotated[bool, typer.Option(help="Correct the alignment from the images.")] = True,
    mask: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A picture that is white where heat is not from light."),
    ] = None,
    hints: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Pairs of points of one material, or under one light."),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="X,Y,W,H=ALBEDO", help="A patch of known albedo, or R,G,B. Repeat for several."
        ),
    ] = None,
    shot: Annotated[
        str | None,
        typer.Option(
            metavar="ID",
            help="Only this shot of a session, which keeps its hints, reference and mask.",
        ),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Drop the hints, reference and mask kept for --shot.")
    ] = False,
    consistent: Annotated[
        bool, typer.Option("--consistent", help="Give overlapping shots one albedo.")
    ] = False,
    nir: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For --method nir: near infrared, on the same pixels."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Decompose a pair that the verdict refuses.")
    ] = False,
    video: Annotated[
        bool, typer.Option("--video", help="Take numbered frames, or stacks, as a video.")
    ] = False,
    burst: Annotated[
        str | None, typer.Option(metavar="ID", help="This burst of a session, as a video.")
    ] = None,
    offset: Annotated[
        float | None,
        typer.Option(
            metavar="S", help="How much later the thermal video starts. Found by default."
        ),
    ] = None,
    fps: Annotated[float | None, typer.Option(help="Of visible frames with no times.")] = None,
    thermal_fps: Annotated[float | None, typer.Option(help="Likewise, of thermal ones.")] = None,
    frames: Annotated[
        bool, typer.Option("--frames", help="Also write a video's frames, lossless and linear.")
    ] = False,
    pairs: PairsOption = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, help="Local worker processes. By default one to a GPU, or to a core."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="A Dask scheduler whose workers see the same files."),
    ] = None,
    as_json: JsonFlag = False,
    **reading: Unpack[ReadingOptions],
) -> None:
    """Split a pair, a video, or every shot of a session, into albedo and shading."""
    from heatlight.imaging.footage import is_video
    from heatlight.storage.layout import refuse_part_of_session
    from heatlight.storage.session import Session
    from heatlight.workflows.decomposing.files import decompose_files
    from heatlight.workflows.decomposing.options import DecomposeOptions

    options = DecomposeOptions(
        method=method or DEFAULT_METHOD,
        seed=seed,
        device=device,
        calibration=calibration,
        distance_m=distance,
        mask=mask,
        hints=hints,
        reference=reference,
        nir=nir,
        depth=depth,
        refine=refine,
        force=force,
    )
    where: dict[str, Any] = {"workers": workers, "scheduler": scheduler}
    for path in (source, thermal):
        if path is not None and not path.exists():
            raise InputError(f"{path} does not exist. Check its name.")
    if burst or video or is_video(source) or (thermal and is_video(thermal)):
        from heatlight.workflows.video.watching import VideoOptions

        # A video is `direct` on key frames, averaged over time, and so already consistent.
        unused: dict[str, object] = {"method": method not in (None, "direct"), "seed": seed}
        unused |= {"depth": depth, "mask": mask}
        unused |= {"hints": hints, "reference": reference, "shot": shot, "forget": forget}
        _refuse(_ONLY_STILLS, pairs=pairs, bands=reading["bands"], **unused, **where)
        given = VideoOptions(
            calibration=calibration,
            distance_m=distance,
            refine=refine,
            offset_s=offset,
            fps=fps,
            thermal_fps=thermal_fps,
            device="cpu" if device == "auto" else device,
            frames=frames,
            force=force,
        )
        _print_video(*_as_video(source, thermal, burst, out, given, reading), as_json)
    timing = {"offset": offset is not None, "fps": fps, "thermal_fps": thermal_fps}
    _refuse("is for a video. Add --video or --burst, or leave it out.", frames=frames, **timing)
    if Session.is_at(source):
        if thermal or out:
            raise UsageError(
                f"{source} is a session, which keeps its own results. Give it alone, with no "
                "--out, and then use `heatlight export` to copy them elsewhere."
            )
        _refuse("is for image files. Give it to `heatlight import`.", pairs=pairs, **reading)
        _print_batch(_in_session(source, options, shot, forget, consistent, where), as_json)
    refuse_part_of_session(source)
    only_sessions = f"is for a session, and {source} is not one. Make one with `heatlight import`."
    _refuse(only_sessions, shot=shot, forget=forget)
    if out is None:
        raise UsageError(f"{source} is not a session, so its results need a place. Add --out DIR.")
    if thermal is not None and source.is_dir() != thermal.is_dir():
        raise UsageError(f"Only one of {source} and {thermal} is a folder. Give two of a kind.")
    if source.is_dir():
        from heatlight.workflows.decomposing.batch import decompose_folder

        where["consistent"] = consistent
        report = decompose_folder(
            source, thermal, out, options, progress, pairs=pairs, **where, **reading
        )
        _print_batch(report, as_json)
    _refuse("is for many pairs, and this is one. Leave it out.", pairs=pairs, consistent=consistent)
    record = decompose_files(source, thermal, out, options, progress, **where, **reading)
    for remark in record.remarks():
        note(remark)
    written = f"Wrote {out} (verdict: {record.quality.level}). Open {out / 'overview.png'}"
    finish({"out": out, **record}, [written], as_json)


def _refuse(predicate: str, **options: object) -> None:
    """Raise for the first of these options that was given, since it would do nothing."""
    for name, value in options.items():
        if value and value != "auto":
            message = f"--{name.replace('_', '-')} {predicate}"
            raise UsageError(message, code="option_unused", option=name)


def _in_session(
    session: Path,
    options: "DecomposeOptions",
    shot: str | None,
    forget: bool,
    consistent: bool,
    where: dict[str, Any],
) -> "BatchReport":
    from heatlight.model.corrections import Corrections
    from heatlight.storage.session import Session
    from heatlight.workflows.decomposing.batch import correct_shot, decompose_session

    if shot is None and (options.hints or options.reference or forget):
        shot_ids = Session.open(session).shot_ids()
        if len(shot_ids) != 1:
            raise UsageError("--hints, --reference and --forget are for one shot. Add --shot ID.")
        shot = shot_ids[0]
    if shot is None:
        return decompose_session(session, options, progress, consistent=consistent, **where)
    if not consistent:
        _refuse("is for many shots, and --shot is one. Leave it out.", **where)
        return correct_shot(session, shot, options, progress, forget=forget)
    first = correct_shot(session, shot, options, progress, forget=forget, tie=False)
    options = options.corrected(Corrections())
    report = decompose_session(session, options, progress, consistent=True, **where)
    report.decomposed = sorted({*report.decomposed, *first.decomposed})
    report.skipped = [name for name in report.skipped if name not in first.decomposed]
    report.remarks |= first.remarks
    return report


def _as_video(
    source: Path,
    thermal: Path | None,
    burst: str | None,
    out: Path | None,
    options: "VideoOptions",
    reading: ReadingOptions,
) -> tuple["VideoRecord", Path]:
    from heatlight.workflows.video.bursts import decompose_burst, result_folder
    from heatlight.workflows.video.files import decompose_video

    if burst and not thermal:
        _refuse("is for files, and this is a burst. Leave it out.", **reading)
        record = decompose_burst(source, burst, options, progress, out)
        return record, out or result_folder(source, burst, record.key)
    if burst or out is None:
        raise UsageError("Give VISIBLE THERMAL --out DIR, or SESSION --burst ID.")
    return decompose_video(source, thermal, out, options, progress, **reading), out


def _print_video(record: "VideoRecord", out: Path, as_json: bool) -> NoReturn:
    for remark in record.remarks():
        note(remark)
    summary = f"{record.frames} frames, verdict: {record.quality.level}"
    written = f"Wrote {out} ({summary}). Open {out / 'overview.mp4'}"
    finish({"out": out, **dict(record)}, [written], as_json, failed=record.damage)


def _print_batch(report: "BatchReport", as_json: bool) -> NoReturn:
    for item in report.unmatched[:_MOST_UNMATCHED]:
        note(printable(f"Left out {item.path}: {item.reason}."))
    if len(report.unmatched) > _MOST_UNMATCHED:
        note(f"In all, {len(report.unmatched)} files were left out. --json lists them.")
    remarks = [(name, text) for name, texts in report.remarks.items() for text in texts]
    _print_once_each(remarks, "")
    failures = [(each.name, with_remedy(each.reason, each.code)) for each in report.failed]
    _print_once_each(failures, " failed")
    if report.consistency:
        _print_consistency(report.consistency)
    rejected = f", {len(report.rejected)} rejected and left out" if report.rejected else ""
    lines = [
        f"{len(report.decomposed)} decomposed, {len(report.skipped)} already done, "
        f"{len(report.failed)} failed{rejected}."
    ]
    if report.decomposed or report.skipped:
        lines.append(f"The results are in {report.results}")
    finish(report, lines, as_json, failed=report.failed)


def _print_consistency(report: "ConsistencyReport") -> None:
    for group in report.groups:
        scale = "an absolute" if group.is_absolute else "a relative"
        note(
            f"Tied {', '.join(group.shots)}, on {scale} scale. Matched points differed by "
            f"{group.difference_before:.1%}, and now by {group.difference:.1%}."
        )
        if group.reference_spread > _MOST_REFERENCE_SPREAD:
            note(
                f"Their references disagree by {group.reference_spread:.0%}. Check each one's box."
            )
    if report.untied:
        note(
            f"Could not tie {', '.join(report.untied)} to any other shot, so each keeps its own "
            "scale. Shots from between the standpoints would join them."
        )


def _print_once_each(texts_by_name: list[tuple[str, str]], verb: str) -> None:
    """Hundreds of shots can share a remark, and would bury the one that differs."""
    names = defaultdict(list)
    for name, text in texts_by_name:
        names[text].append(name)
    for text, sharing in names.items():
        note(printable(f"{', '.join(sharing)}{verb}: {text}"))
