"""Exporting into a folder again loses nothing that the user did there."""

import csv
import json
import random
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from heatlight import Session, atomic, export_session
from heatlight.errors import OutputError
from tests.storage.shots import snapshot

FIRST, SECOND = "shot-00001", "shot-00002"


@pytest.fixture
def old(tmp_path):
    """A session of two decomposed shots, and the exports that the released 0.1.0 made of it.

    Never make the archive again: users' folders are like it. The first shot has a note and a tag.
    """
    with tarfile.open(Path(__file__).with_name("exports-in-format-1.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def day(old):
    return Session.open(old / "day")


@pytest.fixture(params=["new", "set"])
def out(request, old, day):
    """An export made now, and one in format 1."""
    if request.param == "new":
        export_session(day.path, old / "new")
    return old / request.param


def edits_of(out):
    return snapshot(out.with_name(f"{out.name}-edits"))


def rows_of(out):
    with (out / "manifest.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["shot_id"]: row for row in csv.DictReader(file)}


def edit_manifest(out, changes, **saved_as):
    rows = rows_of(out)
    rows |= {key: rows.get(key, {"shot_id": key}) | cells for key, cells in changes.items()}
    columns = dict.fromkeys(name for row in rows.values() for name in row)
    with (out / "manifest.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*reversed(columns)], **saved_as)
        writer.writeheader()
        writer.writerows(reversed(rows.values()))
    return (out / "manifest.csv").read_bytes()


def stop(*_):
    raise KeyboardInterrupt


def test_an_untouched_export_is_brought_up_to_date_with_nothing_set_aside(day, out):
    day.annotate(SECOND, note="later")
    report = export_session(day.path, out)
    assert (report.card_kept, rows_of(out)[SECOND]["note"]) == (False, "later")
    # Format 1 kept no checksum of these, so they could have been edited.
    unknown = {"shot.json", "manifest.csv", "contact_sheet.png"} if out.name == "set" else set()
    assert {Path(name).name for name in edits_of(out)} <= unknown
    day.annotate(SECOND, rejected=True)
    assert not export_session(day.path, out).edits_kept
    assert not (out / SECOND).exists()


@pytest.mark.parametrize("is_rejected", [False, True])
def test_every_edited_file_is_moved_beside_the_export_and_named(cli, day, out, is_rejected):
    names = [f"{FIRST}/{file.name}" for file in (out / FIRST).iterdir()] + ["contact_sheet.png"]
    for name in (*names, "README.md", "LICENSE", f"{FIRST}/your_albedo.png"):
        (out / name).write_text(f"my {name}")
    day.annotate(FIRST, rejected=is_rejected)
    outcome = cli("export", day.path, "--out", out, "--json")
    report, edits, now = json.loads(outcome.stdout), edits_of(out), snapshot(out)
    for name in names + [f"{FIRST}/your_albedo.png"] * is_rejected:
        assert edits[f"1/{name}"] == f"my {name}".encode() != now.get(name)
        assert str(Path(f"{out}-edits", "1", name)) in report["edits_kept"]
    assert (out / FIRST).exists() != is_rejected
    assert (now["README.md"], now["LICENSE"]) == (b"my README.md", b"my LICENSE")
    assert (report["card_kept"], outcome.status) == (True, 0)


def test_an_edited_albedo_that_the_session_has_lost_is_not_adopted(day, out):
    shutil.rmtree(day.path / "results")
    edited = (out / FIRST / "albedo.tiff").read_bytes()[:-4] + bytes(4)
    (out / FIRST / "albedo.tiff").write_bytes(edited)
    assert FIRST in export_session(day.path, out).results_kept
    day.annotate(FIRST, rejected=True)
    export_session(day.path, out)
    assert edited in edits_of(out).values()


@pytest.mark.parametrize("saved_as", [{}, {"delimiter": ";"}, {"delimiter": "\t", "quoting": 1}])
def test_own_columns_and_changed_cells_stay_in_the_manifest(day, out, saved_as):
    mine = {
        FIRST: {"split": "=1+1", "note": "wall", "distance_m": "4.5"},
        SECOND: {"split": "tëst; a,b\nc", "verdict": "blurred"},
    }
    saved = edit_manifest(out, mine | {"total": {"note": "2"}}, **saved_as)
    with pytest.raises(KeyboardInterrupt):
        export_session(day.path, out, progress=stop)
    day.annotate(SECOND, rejected=True)
    assert (export_session(day.path, out).rows_set_aside, list(rows_of(out))) == (1, [FIRST])
    day.annotate(SECOND, rejected=False, note="new")
    assert export_session(day.path, out).rows_set_aside == 0
    rows = rows_of(out)
    assert all(mine[key].items() <= rows[key].items() for key in mine)
    assert (rows[SECOND]["note"], edits_of(out)["1/manifest.csv"]) == ("new", saved)


def test_the_later_edit_of_a_note_is_used_and_the_earlier_ones_are_kept(day, out):
    for text in ("once", "twice"):
        edit_manifest(out, {FIRST: {"note": text}})
        export_session(day.path, out)
        assert rows_of(out)[FIRST]["note"] == text
    assert b"once" in b"".join(edits_of(out).values())
    shutil.rmtree(f"{out}-edits")
    day.annotate(FIRST, note="in the session")
    export_session(day.path, out)
    assert rows_of(out)[FIRST]["note"] == "in the session"
    assert b"twice" in edits_of(out)["1/replaced_cells.csv"]


@pytest.mark.parametrize("where", ["manifest", "shot.json", "both", "deleted keys", "after a kill"])
def test_a_note_that_was_blanked_does_not_come_back(day, old, where):
    export_session(day.path, out := old / "new")
    if where == "after a kill":  # which leaves no manifest
        with pytest.raises(KeyboardInterrupt):
            export_session(day.path, out, progress=stop)
    if where in ("manifest", "both"):
        edit_manifest(out, {FIRST: {"note": "", "tags": ""}})
    if where != "manifest":
        file = out / FIRST / "shot.json"
        described = json.loads(file.read_text()) | {"note": "", "tags": []}
        if where == "deleted keys":
            del described["note"], described["tags"]
        file.write_text(json.dumps(described))
    for _ in range(2):
        export_session(day.path, out)
        everything = b"".join(snapshot(out).values())
        assert (b"north wall" in everything, b"brick" in everything) == (False, False)


def test_cells_that_format_1_set_aside_leave_the_data_set_and_return_with_their_shot(day, old):
    shutil.rmtree((out := old / "set") / SECOND)
    lines = (out / "manifest.csv").read_bytes().splitlines(keepends=True)
    (out / "manifest.csv").write_bytes(b"".join(lines[:2]))
    (out / "manifest_set_aside.csv").write_text(f"shot_id,split\n{SECOND},test\n")
    export_session(day.path, out)
    assert (rows_of(out)[SECOND]["split"], rows_of(out)[SECOND]["method"]) == ("test", "direct")
    assert not (out / "manifest_set_aside.csv").exists()


def test_images_in_format_1_keep_their_names_and_edits(day, old):
    out = old / "textures"
    (out / (mask := "masks/wall.jpg.png")).write_text("mine")
    before = snapshot(out / "images").keys()
    assert export_session(day.path, out, images=True).edits_kept == [mask]
    assert snapshot(out / "images").keys() == before
    day.annotate(FIRST, rejected=True)
    export_session(day.path, out, images=True)
    assert (edits_of(out), len(snapshot(out / "images"))) == ({f"1/{mask}": b"mine"}, 1)


def test_an_image_whose_checksum_a_power_cut_lost_is_not_taken_for_an_edit(day, old):
    export_session(day.path, out := old / "new", images=True)
    index = json.loads((out / "export.json").read_text())
    (out / "export.json").write_text(json.dumps(index | {"files_crc32": {}}))
    assert export_session(day.path, out, images=True).edits_kept == []
    assert json.loads((out / "export.json").read_text()) == index


def test_an_interrupted_export_leaves_no_contact_sheet_of_a_rejected_shot(day, out):
    assert (out / "contact_sheet.png").exists()
    day.annotate(SECOND, rejected=True)
    with pytest.raises(KeyboardInterrupt):
        export_session(day.path, out, progress=stop)
    assert not (out / SECOND).exists()
    assert not list(out.glob("contact_sheet*"))


def test_a_manifest_that_cannot_be_read_is_not_replaced(day, out):
    (out / "manifest.csv").write_bytes(text := "shot_id,place\nshot-00001,Café".encode("cp1252"))
    with pytest.raises(OutputError) as refusal:
        export_session(day.path, out)
    assert (refusal.value.code, snapshot(out)["manifest.csv"]) == ("manifest_unreadable", text)


@pytest.mark.parametrize("images", [False, True])
def test_a_second_export_into_the_folder_is_refused_while_one_runs(day, old, images):
    codes = []

    def intrude(*_):
        with pytest.raises(OutputError) as refusal:
            export_session(day.path, old / "new", images=images)
        codes.append(refusal.value.code)

    assert len(export_session(day.path, old / "new", images=images, progress=intrude).shots) == 2
    assert set(codes) == {"export_locked"}


@pytest.mark.slow
@pytest.mark.parametrize("images", [False, True])
def test_exports_that_are_killed_end_as_an_undisturbed_one(day, old, images, monkeypatch):
    """Each dies before a random rename, and like a killed process cleans nothing up."""
    rng, move, moves_left = random.Random(0), atomic._move, [10**6]

    def dying(*arguments):
        moves_left[0] -= 1
        return stop() if moves_left[0] < 0 else move(*arguments)

    monkeypatch.setattr(atomic, "_move", dying)
    outs, leftovers = (old / "calm", old / "killed"), 0
    for out in outs:
        export_session(day.path, out, images=images)
        if not images:
            edit_manifest(out, {FIRST: {"split": "train", "distance_m": "2"}})
    for turn in range(10):
        day.annotate(FIRST, note=f"turn {turn}")
        day.annotate(SECOND, rejected=turn % 3 == 1)
        moves_left[0] = rng.randrange(4 if images else 20)
        with pytest.raises(KeyboardInterrupt):
            export_session(day.path, outs[1], images=images, include_serials=bool(turn % 2))
        leftovers += any(outs[1].rglob("*.partial"))
        moves_left[0] = 10**6
    reports = [export_session(day.path, out, images=images) for out in outs]
    assert replace(reports[0], out=outs[1], edits_kept=[]) == reports[1]
    assert snapshot(outs[0]) == snapshot(outs[1])
    assert edits_of(outs[0]) == edits_of(outs[1])
    assert leftovers
