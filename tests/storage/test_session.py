import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from heatlight.errors import InputError, OutputError, SessionError
from heatlight.storage.session import Annotation, Session
from heatlight.storage.writer import SessionWriter
from tests.storage.shots import assert_same, make_shot, save_shots, snapshot

FIRST, SECOND, THIRD = "shot-00001", "shot-00002", "shot-00003"


def refused(code, kind=SessionError):
    return pytest.raises(kind, check=lambda error: error.code == code)


@pytest.fixture
def session(tmp_path):
    return save_shots(tmp_path / "day", 2)


def test_a_resumed_session_adds_shots_and_changes_none(session):
    before = snapshot(session.path / "shots")
    save_shots(session.path, 1)
    assert session.shot_ids() == [FIRST, SECOND, THIRD]
    assert before.items() <= snapshot(session.path / "shots").items()
    assert_same(session.read_shot(SECOND), make_shot(1))


def test_the_id_of_a_deleted_shot_is_not_used_again(session):
    session.shot_path(SECOND).unlink()
    assert save_shots(session.path, 1).shot_ids() == [FIRST, THIRD]


def test_a_shot_that_a_kill_kept_out_of_the_ledger_is_entered_on_resume(session):
    (session.path / "saved.jsonl").write_text('{"file":"shots/shot-0')
    save_shots(session.path, 0)
    assert list(session.recorded_checksums()) == ["shots/shot-00001.h5", "shots/shot-00002.h5"]


def test_a_file_in_the_way_is_never_overwritten(session):
    with SessionWriter(session.path) as writer:
        (session.path / "shots" / f"{THIRD}.h5").write_text("mine")
        with refused("in_the_way"):
            writer.save(make_shot())
    assert session.shot_path(THIRD).read_text() == "mine"


def test_shots_sort_by_number_and_stray_files_are_not_shots(session):
    for name in ("shot-99999.h5", "shot-100000.h5", "._shot-00001.h5", "shot-00001 (1).h5"):
        (session.path / "shots" / name).touch()
    assert session.shot_ids() == [FIRST, SECOND, "shot-99999", "shot-100000"]


@pytest.mark.parametrize("shot_id", [THIRD, "../session", "", "shot-00001\n"])
def test_an_unknown_id_is_refused(session, shot_id):
    for use in (session.read_shot, session.read_summary, session.read_burst, session.annotate):
        with refused("no_such_id"):
            use(shot_id)


def test_a_second_writer_is_refused_and_readers_are_not(session):
    with SessionWriter(session.path) as writer:
        with refused("locked"):
            SessionWriter(session.path)
        Session.open(session.path).annotate(FIRST, note="while locked")
        assert writer.save(make_shot()) == THIRD
    with pytest.raises(SessionError, match="closed"):
        writer.save(make_shot())


def test_threads_share_a_writer(tmp_path):
    with SessionWriter(tmp_path) as writer, ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(writer.save, map(make_shot, range(8))))
    for seed, shot_id in enumerate(ids):
        assert_same(writer.session.read_shot(shot_id), make_shot(seed))


@pytest.mark.parametrize("name", ["thesis.tex", "session.json", ".git", "shots"])
def test_a_folder_that_is_not_a_session_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"user": "me"}')
    before = snapshot(tmp_path)
    for path in (tmp_path, tmp_path / name):
        with refused("not_a_session"):
            SessionWriter(path)
    assert snapshot(tmp_path) == before


def test_the_top_of_a_new_drive_counts_as_empty(tmp_path):
    (tmp_path / "System Volume Information").mkdir()
    (tmp_path / ".DS_Store").touch()
    assert save_shots(tmp_path, 1).shot_ids() == [FIRST]


def test_a_failure_before_any_shot_removes_only_a_session_that_it_made(tmp_path):
    save_shots(tmp_path / "old", 0)
    (tmp_path / "empty").mkdir()
    for name in ("old", "empty", "new/day"):
        with pytest.raises(InputError), SessionWriter(tmp_path / name):
            raise InputError("bad rig")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "old"]
    assert not any((tmp_path / "empty").iterdir())
    Session.open(tmp_path / "old")


def test_a_failure_after_a_shot_keeps_the_new_session(tmp_path):
    writer = SessionWriter(tmp_path / "day")
    writer.save(make_shot())
    writer.close(failed=True)
    assert Session.open(tmp_path / "day").shot_ids() == [FIRST]


def test_an_unplugged_session_is_not_made_again_on_the_bare_mount_point(session, tmp_path):
    with SessionWriter(session.path) as writer:
        session.path.rename(tmp_path / "unplugged")
        with refused("unplugged", OutputError):
            writer.save(make_shot())
        assert not session.path.exists()
        (tmp_path / "unplugged").rename(session.path)
        assert writer.save(make_shot()) == THIRD


def test_a_newer_session_is_refused_untouched(session):
    (session.path / "session.json").write_text('{"format":"heatlight-session","format_version":2}')
    before = snapshot(session.path)
    for opener in (Session.open, SessionWriter):
        with refused("newer_format"):
            opener(session.path)
    assert snapshot(session.path) == before


def test_the_advice_for_a_damaged_manifest_works(session):
    (session.path / "session.json").write_bytes(b"\0\xff" * 9)
    with refused("not_a_session") as refusal:
        Session.open(session.path)
    (session.path / "session.json").write_text(re.search(r"\{.*\}", str(refusal.value))[0])
    assert Session.open(session.path).shot_ids() == [FIRST, SECOND]


def test_annotations_change_one_field_at_a_time(session):
    note = 'two\nlines, "quoted" \u2028 日本'
    session.annotate(FIRST, note=note, tags=[" sun", "wall", "sun", ""])
    session.annotate(FIRST, rejected=True)
    session.annotate(SECOND, note="gone", tags="one tag", rejected=True)
    session.annotate(SECOND, note="", rejected=False)
    assert session.annotations() == {
        FIRST: Annotation(note, ("sun", "wall"), True),
        SECOND: Annotation("", ("one tag",), False),
    }


def test_a_torn_note_loses_nothing_else(session):
    session.annotate(FIRST, note="kept")
    session.annotate(SECOND, note="torn é")
    notes = session.path / "notes.jsonl"
    content = notes.read_bytes()
    next(session.path.glob("notes-copy-*")).unlink()
    for cut in range(content.index(b"\n") + 2, len(content) - 1):
        notes.write_bytes(content[:cut])
        assert session.annotations() == {FIRST: Annotation("kept")}
    session.annotate(SECOND, rejected=True)
    assert session.annotations() == {FIRST: Annotation("kept"), SECOND: Annotation(rejected=True)}
    with refused("notes_lost") as refusal:
        session.notes.require_whole()
    assert "Line 2 of" in str(refusal.value)


def test_notes_that_are_cut_anywhere_or_garbled_are_read_from_their_copy(session):
    session.annotate(FIRST, note="kept")
    session.annotate(SECOND, rejected=True)
    notes, expected = session.path / "notes.jsonl", session.annotations()
    content = notes.read_bytes()
    for damaged in (*(content[:cut] for cut in range(len(content))), b"\0" * 9 + content[9:]):
        notes.write_bytes(damaged)
        assert session.annotations() == expected
        with refused("notes_in_copy"):
            session.notes.check()
    session.annotate(FIRST, tags=["later"])
    session.notes.check()
    assert notes.read_bytes().startswith(content)


def test_notes_that_were_edited_by_hand_count(session):
    session.annotate(FIRST, note="a long mistake")
    notes = session.path / "notes.jsonl"
    notes.write_bytes(
        notes.read_bytes().replace(b"a long mistake", b"right").replace(b"\n", b"\r\n")
    )
    session.notes.check()
    assert session.annotations() == {FIRST: Annotation("right")}


def test_notes_stay_with_their_shots_when_another_session_is_copied_over(session, tmp_path):
    session.annotate(FIRST, note="of the overwritten shot")
    session.annotate(SECOND, rejected=True)
    other = save_shots(tmp_path / "other", 1, rig_name="other")
    other.annotate(FIRST, tags=["other"])
    shutil.copytree(other.path, session.path, dirs_exist_ok=True)
    expected = {FIRST: Annotation(tags=("other",)), SECOND: Annotation(rejected=True)}
    assert Session.open(session.path).annotations() == expected


def test_unreadable_notes_are_an_error_and_not_an_empty_list(session):
    (session.path / "notes.jsonl").mkdir()
    with refused("unreadable"):
        session.annotations()


def test_the_latest_result_is_the_newest_finished_one(session):
    assert session.latest_result(FIRST) is None
    for age, key in enumerate(["unfinished", "b-new", "a-old", "c-old"]):
        folder = session.result_folder(FIRST, key)
        folder.mkdir(parents=True)
        if key != "unfinished":
            (folder / "result.json").touch()
            os.utime(folder / "result.json", (1000 - age, 1000 - age))
    assert session.latest_result(FIRST) == session.result_folder(FIRST, "b-new")


def test_a_marked_result_is_the_latest_whatever_the_files_times(session):
    for age, key in enumerate(["b", "c", "a"]):
        session.result_folder(FIRST, key).mkdir(parents=True)
        (session.result_folder(FIRST, key) / "result.json").touch()
        os.utime(session.result_folder(FIRST, key) / "result.json", (1000 - age, 1000 - age))
        session.mark_latest(FIRST, key)
    session.mark_latest(FIRST, "c")
    assert [folder.parent.name for folder in session.results(FIRST)] == ["c", "a", "b"]


def test_opening_reads_no_shot(session, monkeypatch):
    opened, real_open = [], Path.open
    monkeypatch.setattr(Path, "open", lambda p, *a, **k: opened.append(p) or real_open(p, *a, **k))
    with SessionWriter(session.path) as writer:
        writer.shots_that_fit()
        Session.open(session.path).shot_ids()
    assert opened
    assert not [path for path in opened if path.suffix == ".h5"]


def test_reading_writes_nothing(session):
    (session.path / "writer.lock").unlink(missing_ok=True)
    before = snapshot(session.path)
    reader = Session.open(session.path)
    reader.read_shot(FIRST), reader.read_summary(FIRST), reader.annotations()
    assert snapshot(session.path) == before


def test_a_session_needs_nothing_that_exfat_lacks(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "link")
    monkeypatch.delattr(os, "symlink")
    save_shots(tmp_path / "día 1", 1, mirror=tmp_path / "copy").annotate(FIRST, note="x")
    for path in tmp_path.glob("*/**/*"):
        assert re.fullmatch(r"[a-z0-9.-]+", path.name)
    assert json.loads((tmp_path / "copy" / "session.json").read_text())["format_version"] == 1


def test_a_shot_is_synced_before_its_rename_and_its_folder_after(session, monkeypatch):
    events, fsync = [], os.fsync
    final = session.path / "shots" / f"{THIRD}.h5"
    with SessionWriter(session.path) as writer:
        monkeypatch.setattr(
            os,
            "fsync",
            lambda fd: events.append((os.fstat(fd).st_ino, final.exists())) or fsync(fd),
        )
        writer.save(make_shot())
    assert events[0] == (final.stat().st_ino, False)
    assert events[1] == (final.parent.stat().st_ino, True) or os.name == "nt"  # it has no such call


def test_room_is_counted_in_shots_like_the_last(session, tmp_path, monkeypatch):
    size = session.shot_path(SECOND).stat().st_size
    usage = shutil.disk_usage(tmp_path)._replace(free=12 * size + 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with SessionWriter(session.path) as writer:
        assert (writer.shots_that_fit(), writer.shots_that_fit(extra_bytes=2 * size)) == (12, 4)
    with SessionWriter(session.path, mirror=tmp_path / "same disk") as writer:
        assert writer.shots_that_fit() == 6
    with SessionWriter(tmp_path / "new") as writer:
        assert writer.shots_that_fit() is None
