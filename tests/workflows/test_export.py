import csv
import json
import os
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import tifffile

from heatlight.calibration.alignment import align_shot
from heatlight.calibration.files import save_calibration
from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.decompose.paper.labels import ALBEDO_EDGE, SHADING_EDGE
from heatlight.errors import OutputError, SessionError
from heatlight.imaging.colour import grey
from heatlight.imaging.reading import read_pixels
from heatlight.model.calibration import Calibration, RejectedPair
from heatlight.model.shot import Concern, Take
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.batch import decompose_stored
from heatlight.workflows.decomposing.options import DecomposeOptions
from heatlight.workflows.exporting import card
from heatlight.workflows.exporting.dataset import SessionDataset
from heatlight.workflows.exporting.export import export_session
from heatlight.workflows.exporting.shot import confident_labeller
from tests.storage.shots import flip_byte, snapshot

FIRST, SECOND, THIRD = "shot-00001", "shot-00002", "shot-00003"
DIRECT = DecomposeOptions(method="direct")


@pytest.fixture(scope="module")
def scene():
    return render_scene(0, SMALL)


@pytest.fixture
def store(tmp_path):
    def store_shots(*shots, name="day"):
        with SessionWriter(tmp_path / name) as writer:
            for shot in shots:
                writer.save(shot)
        return writer.session

    return store_shots


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def rows_of(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **options))


def test_images_temperatures_and_results(cli, scene, store, out):
    shot = scene.shot
    plain = replace(shot, thermal_camera=replace(shot.thermal_camera, radiometry=None))
    session = store(shot, plain)
    result = decompose_stored(session.path, FIRST, DIRECT)
    outcome = cli("export", session.path, "--out", out, "--json")
    assert (outcome.status, json.loads(outcome.stdout)["without_result"]) == (0, [SECOND])

    def image(name):
        return tifffile.imread(out / FIRST / f"{name}.tiff")

    np.testing.assert_array_equal(image("thermal"), shot.thermal.pixels_dn, strict=True)
    np.testing.assert_allclose(image("temperature"), image("thermal") / 100 - 273.15, atol=1e-3)
    assert np.corrcoef(image("thermal_aligned").flat, scene.pair.thermal.flat)[0, 1] > 0.99
    product = image("albedo") * np.atleast_3d(image("shading"))
    assert np.abs(product - image("visible")).mean() < 0.03 * image("visible").mean()
    assert set(snapshot(result)) - set(snapshot(out / FIRST)) == set()
    assert not {"temperature.tiff", "albedo.tiff"} & set(snapshot(out / SECOND))
    rows = rows_of(out / "manifest.csv")
    assert [(r["method"], r["has_temperature"]) for r in rows] == [
        ("direct", "True"),
        ("", "False"),
    ]
    assert "| Shots | 2 |" in (out / "README.md").read_text()
    assert read_pixels(out / "contact_sheet.png").std() > 20


def test_labels_mean_what_the_card_says(scene, store, out):
    export_session(store(scene.shot).path, out)
    edges = confident_labeller(align_shot(scene.shot)[0], None).edges()
    picture = read_pixels(out / FIRST / "edge_labels.png")
    for label, level in ((SHADING_EDGE, 255), (ALBEDO_EDGE, 128)):
        assert (edges == label).any()
        np.testing.assert_array_equal(picture == level, edges == label)
    truth = {"albedo": grey(scene.albedo), "shading": grey(scene.shading)}
    right = [
        truth[row["higher_in"]][int(row["brighter_y"]), int(row["brighter_x"])]
        > truth[row["higher_in"]][int(row["darker_y"]), int(row["darker_x"])]
        for row in rows_of(out / FIRST / "point_pairs.csv")
    ]
    assert len(right) > 50
    assert np.mean(right) > 0.85


def test_what_was_masked_gets_no_labels(scene, store, out):
    session, mask = store(scene.shot), np.zeros((120, 160), bool)
    mask[:, :80] = True
    for options, is_labelled in ((replace(DIRECT, mask=mask), False), (DIRECT, True)):
        decompose_stored(session.path, FIRST, replace(options, force=True))
        assert export_session(session.path, out).methods == {"direct": 1}
        edges = read_pixels(out / FIRST / "edge_labels.png")
        lefts = [int(row["darker_x"]) < 80 for row in rows_of(out / FIRST / "point_pairs.csv")]
        smaller = SessionDataset(session.path, size_px=(80, 60))[0]["edge_labels"]
        assert (edges[mask].any(), any(lefts), smaller[:, :40].any()) == (is_labelled,) * 3
        assert edges[~mask].any()
        assert (out / FIRST / "ignored.png").exists() != is_labelled


def test_a_result_that_was_cut_short_is_not_published(scene, store, out):
    session = store(scene.shot)
    (decompose_stored(session.path, FIRST, DIRECT) / "albedo.tiff").write_bytes(b"II*\0")
    assert "albedo.tiff has changed" in export_session(session.path, out).failed[FIRST]
    assert not (out / FIRST).exists()


def test_a_pair_that_cannot_work_gets_no_labels(scene, store, out):
    flat = replace(scene.shot, thermal=Take(np.full((64, 80), 30000, "u2")))
    report = export_session(store(flat).path, out)
    assert (report.shots, report.without_labels) == ([FIRST], [FIRST])
    assert not {"edge_labels.png", "point_pairs.csv"} & set(snapshot(out / FIRST))


def test_the_thermal_image_is_aligned_as_the_result_was(scene, store, out, tmp_path):
    wrong = Calibration.same_view(visible_size_px=(160, 120), thermal_size_px=(80, 64))
    session = store(replace(scene.shot, calibration=wrong))
    save_calibration(scene.shot.calibration, tmp_path / "better.json")
    export_session(session.path, out, calibration=tmp_path / "better.json")
    expected = snapshot(out / FIRST)["thermal_aligned.tiff"]
    decompose_stored(session.path, FIRST, replace(DIRECT, calibration=tmp_path / "better.json"))
    export_session(session.path, out)
    assert snapshot(out / FIRST)["thermal_aligned.tiff"] == expected
    assert json.loads((out / FIRST / "shot.json").read_text())["calibration"]["stereo"]


def test_nothing_private_is_anywhere_unless_asked_for(scene, store, out, tmp_path):
    shot = scene.shot
    settings = {
        "DeviceSerialNumber": 88231907,
        "GevMACAddress": "00:11:1c:02:9a:7f",
        "DeviceUserID": "alice-left",
        "gps_latitude": 40.443322,
        "producer": "C:\\Users\\Alice Smith\\sdk\\a.cti",
        "Width": 160,
    }
    rejected = (RejectedPair(name="/home/alice/boards/1.png", reason="None found."),)
    calibration = shot.calibration.model_copy(update={"rejected": rejected})
    session = store(
        replace(
            shot,
            visible_camera=replace(shot.visible_camera, serial="V4012345", settings=settings),
            thermal_camera=replace(shot.thermal_camera, serial="71009988", model="A70 71009988"),
            calibration=calibration,
            source_name="IR_71009988_0001",
            rig_name="rig-v4012345",
            location={"latitude_deg": 40.443322},
            concerns=(Concern("assumed", "/home/alice/a.csv from 88231907 is in Celsius."),),
        ),
        name="alice",
    )
    session.annotate(FIRST, note="with camera 71009988", tags=["V4012345"])
    save_calibration(calibration, tmp_path / "alice.json")
    decompose_stored(session.path, FIRST, replace(DIRECT, calibration=tmp_path / "alice.json"))
    serials, location = {"4012345", "71009988", "88231907", "02:9a:7f", "alice-left"}, {"40.4433"}
    folders = {"alice/", "alice.json", "alice smith", str(tmp_path).lower()}

    def leaked(**asked):
        export_session(session.path, out, **asked)
        everything = b"".join(snapshot(out).values()).lower()
        return {text for text in serials | location | folders if text.encode() in everything}

    assert leaked(include_serials=True) == serials
    assert leaked(include_location=True) == location
    assert leaked() == set()
    described = json.loads((out / FIRST / "shot.json").read_text())
    assert described["visible_camera"]["settings"] == {"producer": "a.cti", "Width": 160}


@pytest.mark.parametrize(
    "text", ["=1+1", " +1", "-2+3", "@SUM(A1)", "\t=1", "a;=1+1", 'a;"=1', "a\n=1+1", "\x00=1"]
)
def test_text_stays_text_in_a_spreadsheet(scene, store, out, text):
    session = store(replace(scene.shot, source_name=text, skew_s=-0.002))
    session.annotate(FIRST, note=text, tags=[text])
    export_session(session.path, out)
    (row,) = rows_of(out / "manifest.csv")
    assert float(row["skew_ms"]) == -2
    for cell in (row["note"], row["tags"], row["source"]):
        assert text[-1] in cell
        assert not [p for p in cell.split(";") if p.lstrip(' \t"').startswith(tuple("=+-@"))]
    assert json.loads((out / FIRST / "shot.json").read_text())["note"] == text


def test_bad_shots_are_listed_and_stop_nothing(cli, scene, store, out):
    session = store(*[scene.shot] * 3)
    export_session(session.path, out, include_serials=True)
    flip_byte(session.shot_path(FIRST), -1)
    session.shot_path(SECOND).unlink()
    outcome = cli("export", session.path, "--out", out, "--json")
    report = json.loads(outcome.stdout)
    assert (outcome.status, report["shots"], list(report["failed"])) == (
        1,
        [THIRD],
        [FIRST, SECOND],
    )
    assert (out / SECOND / "thermal.tiff").exists()
    assert not (out / SECOND / "shot.json").exists()


def test_a_folder_that_holds_something_else_is_refused_untouched(scene, store, out, tmp_path):
    session, other = store(scene.shot), store(scene.shot, name="other")
    export_session(other.path, out)
    (tmp_path / "README.md").write_text("mine")
    before = snapshot(tmp_path)
    for folder in (out, tmp_path, tmp_path / "README.md", session.path, session.path / "out"):
        with pytest.raises(OutputError):
            export_session(session.path, folder)
    with pytest.raises(SessionError) as refusal:
        export_session(store(name="empty").path, tmp_path / "new")
    assert refusal.value.code == "no_shots"
    assert before.items() <= snapshot(tmp_path).items()
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_shots(scene, store, tmp_path, monkeypatch):
    monkeypatch.setattr(card, "SHOTS_PER_SHEET", 2)
    peaks = []
    for count in (2, 10):
        session = store(*[scene.shot] * count, name=f"day{count}")
        tracemalloc.start()
        try:
            export_session(session.path, tmp_path / f"out{count}")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    assert len(list((tmp_path / "out10").glob("contact_sheet*.png"))) == 5


def test_the_latest_result_is_exported_from_a_copy_too_unless_a_method_is_named(
    cli, scene, store, out, tmp_path
):
    session = store(scene.shot)
    for method in ("direct", "retinex", "direct"):
        decompose_stored(session.path, FIRST, replace(DIRECT, method=method, refine=False))
    copy = shutil.copytree(session.path, tmp_path / "copy")
    os.utime(next(copy.glob("results/direct-*/*/result.json")), (0, 0))
    assert export_session(copy, out).methods == {"direct": 1}
    assert "1 by retinex" in cli("export", copy, "--out", out, "--method", "retinex").stderr
    before = snapshot(out)
    outcome = cli("export", copy, "--out", out, "--method", "ddip", "--json")
    assert json.loads(outcome.stdout)["code"] == "no_results"
    assert cli("export", copy, "--out", out, "--method", "drect").status == 2
    assert snapshot(out) == before


def test_no_shot_gets_the_albedo_of_one_that_it_was_copied_over(cli, scene, store, out):
    day1, day2 = store(scene.shot), store(render_scene(1, SMALL).shot, name="day2")
    folder = decompose_stored(day1.path, FIRST, DIRECT)
    shutil.copytree(day2.path, day1.path, dirs_exist_ok=True)
    verified = cli("verify", day1.path)
    assert (verified.status, "made from another shot" in verified.stdout) == (1, True)
    assert export_session(day1.path, out).without_result == [FIRST]
    stale = (folder / "albedo.tiff").read_bytes()
    assert (decompose_stored(day1.path, FIRST, DIRECT) / "albedo.tiff").read_bytes() != stale
    assert cli("verify", day1.path).status == 0


def test_an_albedo_that_only_the_export_has_is_never_deleted(scene, store, out):
    session = store(scene.shot, scene.shot)
    session.annotate(SECOND, tags=["sun"])
    decompose_stored(session.path, FIRST, DIRECT)
    export_session(session.path, out)
    before = snapshot(out)
    shutil.rmtree(session.path / "results")
    assert export_session(session.path, out).results_kept == [FIRST]
    assert snapshot(out) == before
    decompose_stored(session.path, SECOND, replace(DIRECT, method="retinex"))
    for asked in ({"method": "retinex"}, {"tags": "sun"}):
        assert "does not have" in export_session(session.path, out, **asked).failed[FIRST]
        assert (out / FIRST / "albedo.tiff").read_bytes() == before[f"{FIRST}/albedo.tiff"]


def test_a_copy_that_went_its_own_way_replaces_no_shot(scene, store, out, tmp_path):
    session = store(scene.shot)
    shutil.copytree(session.path, tmp_path / "copy")
    store(scene.shot), store(replace(scene.shot, rig_name="other"), name="copy")
    export_session(session.path, out)
    before = snapshot(out)
    with pytest.raises(OutputError) as refusal:
        export_session(tmp_path / "copy", out)
    assert (refusal.value.code, snapshot(out)) == ("other_shot", before)


def test_tags_choose_the_shots(cli, scene, store, out):
    session = store(*[scene.shot] * 3)
    for shot_id, tag in ((FIRST, "Sun"), (SECOND, "wall"), (THIRD, "sunset")):
        session.annotate(shot_id, tags=[tag])
    assert export_session(session.path, out, tags=["sunset", "wall"]).shots == [SECOND, THIRD]
    report = json.loads(cli("export", session.path, "--out", out, "--tag", "sun", "--json").stdout)
    assert (report["shots"], report["without_tag"]) == ([FIRST], [SECOND, THIRD])
    assert [path.name for path in out.glob("shot-*")] == [FIRST]
    assert (
        "'Sun', 'sunset', 'wall'" in cli("export", session.path, "--out", out, "--tag", "x").stderr
    )


def test_a_rejected_shot_is_not_published_after_the_notes_were_cut(cli, scene, store, out):
    session = store(scene.shot, scene.shot)
    session.annotate(SECOND, rejected=True)
    notes = session.path / "notes.jsonl"
    notes.write_bytes(notes.read_bytes()[:-9])
    assert json.loads(cli("verify", session.path, "--json").stdout)["damaged"] == ["notes.jsonl"]
    assert export_session(session.path, out).shots == [FIRST]
    next(session.path.glob("notes-copy-*")).unlink()
    outcome = cli("export", session.path, "--out", out)
    assert (outcome.status, "rejections may be lost" in outcome.stderr) == (1, True)
    assert not (out / SECOND).exists()


def test_a_copy_that_is_behind_names_the_shots_that_leave_the_manifest(cli, scene, store, out):
    behind = shutil.copytree(store(scene.shot).path, out.with_name("behind"))
    export_session(store(scene.shot).path, out)
    assert f"no longer in the manifest: {SECOND}" in cli("export", behind, "--out", out).stderr
    assert (out / SECOND / "visible.tiff").exists()
