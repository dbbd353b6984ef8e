import shutil
import threading

import pytest

from heatlight import SessionDataset, export_session
from heatlight.errors import SessionError
from heatlight.model.corrections import Corrections
from heatlight.model.hints import Hints
from heatlight.storage import mirror as mirroring
from heatlight.storage.mirror import Mirror
from heatlight.storage.session import Annotation, Session
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.verify import verify_session
from tests.refusals import refused
from tests.storage.shots import assert_same, flip_byte, make_shot, save_shots, snapshot


@pytest.fixture
def day(tmp_path):
    return tmp_path / "day"


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "drive" / "day"


def save(writer, shot):
    """As capture does it."""
    shot_id = writer.save(shot)
    writer.wait_for_mirror(patiently=False)
    return shot_id


def test_each_shot_is_in_the_mirror_after_a_brief_wait(day, copy):
    with SessionWriter(day, mirror=copy) as writer:
        shot_id = save(writer, make_shot())
        assert_same(Session.open(copy).read_shot(shot_id), make_shot())
        assert writer.mirror_problem is None


def test_a_resume_catches_up_on_shots_and_notes(day, copy):
    session = save_shots(day, 2, mirror=copy)
    save_shots(day, 1, mirror=False)
    session.annotate("shot-00003", note="at home", rejected=True)
    Session.open(copy).shot_path("shot-00001").unlink()
    for _ in range(2):
        save_shots(day, 0, mirror=copy)
    assert snapshot(copy / "shots") == snapshot(day / "shots")
    assert (copy / "notes.jsonl").read_bytes() == (day / "notes.jsonl").read_bytes()


def test_an_unplugged_mirror_costs_no_shot_and_catches_up_when_it_returns(day, copy, tmp_path):
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
        copy.parent.rename(tmp_path / "unplugged")
        for _ in range(2):
            assert save(writer, make_shot()) in writer.session.shot_ids()
            assert "no longer there" in writer.mirror_problem
        assert not copy.parent.exists()
        (tmp_path / "unplugged").rename(copy.parent)
        save(writer, make_shot())
        assert writer.mirror_problem is None
    assert snapshot(copy / "shots") == snapshot(day / "shots")


@pytest.fixture
def drive_answers(monkeypatch):
    """While this is clear, every call to the mirror's drive blocks."""
    answers, catch_up = threading.Event(), Mirror.catch_up
    monkeypatch.setattr(Mirror, "catch_up", lambda *given: answers.wait() and catch_up(*given))
    monkeypatch.setattr(mirroring, "BRIEF_WAIT_S", 0.05)
    yield answers
    answers.set()


def test_a_hung_mirror_holds_up_no_shot_and_catches_up(day, copy, drive_answers, monkeypatch):
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
        monkeypatch.setattr(mirroring, "BRIEF_WAIT_S", 1e9)  # only the first shot waits
        assert save(writer, make_shot()) == "shot-00002"
        assert "slow or has hung" in writer.mirror_problem
        assert writer.shots_that_fit()
        drive_answers.set()
        writer.wait_for_mirror(patiently=True)
        assert writer.mirror_problem is None
    assert snapshot(copy / "shots") == snapshot(day / "shots")


def test_saving_never_waits_for_the_mirror_or_for_one_who_does(
    day, copy, drive_answers, monkeypatch
):
    monkeypatch.setattr(mirroring, "BRIEF_WAIT_S", 1e9)
    with SessionWriter(day, mirror=copy) as writer:
        writer.save(make_shot())
        waiter = threading.Thread(target=writer.wait_for_mirror, kwargs={"patiently": False})
        waiter.start()
        assert writer.save(make_shot()) == "shot-00002"
        assert (waiter.is_alive(), Session.open(copy).shot_ids()) == (True, [])
        drive_answers.set()
        waiter.join()
    assert snapshot(copy / "shots") == snapshot(day / "shots")


def test_watching_the_progress_does_not_lengthen_a_brief_wait(
    day, copy, drive_answers, monkeypatch
):
    monkeypatch.setattr(mirroring, "HUNG_S", 1e9)
    with SessionWriter(day, mirror=copy) as writer:
        writer.wait_for_mirror(patiently=False, progress=print)
        assert "slow or has hung" in writer.mirror_problem
        drive_answers.set()


def test_a_mirror_that_never_answers_lets_the_run_end(day, copy, drive_answers, monkeypatch):
    monkeypatch.setattr(mirroring, "HUNG_S", 0.05)
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
    assert "slow or has hung" in writer.mirror_problem
    assert save_shots(day, 1, mirror=False).shot_ids() == ["shot-00001", "shot-00002"]


def test_a_mirror_that_cannot_be_made_is_reported(day, copy):
    copy.parent.write_text("a file in the way")
    with SessionWriter(day, mirror=copy) as writer:
        assert save(writer, make_shot()) == "shot-00001"
        assert "Cannot write" in writer.mirror_problem


def test_a_mirror_that_belongs_to_something_else_is_refused(day, copy):
    save_shots(copy, 1)
    before = snapshot(copy.parent)
    for mirror, code in [(copy, "other_session"), (copy.parent, "not_a_session")]:
        with refused(SessionError, code):
            SessionWriter(day, mirror=mirror)
    for mirror in (day, day / "copy", day.parent):
        with refused(SessionError, "overlap"):
            SessionWriter(day, mirror=mirror)
    assert snapshot(copy.parent) == before
    assert not day.exists()


def test_a_damaged_shot_is_not_copied_and_the_rest_are(day, copy):
    flip_byte(save_shots(day, 2).shot_path("shot-00001"), -1)
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
        assert "shot-00001.h5 is damaged" in writer.mirror_problem
    assert Session.open(copy).shot_ids() == ["shot-00002", "shot-00003"]


def test_the_day_can_go_on_from_the_mirror(day, copy):
    save_shots(day, 2, mirror=copy)
    shutil.rmtree(day)
    save_shots(copy, 1, mirror=day)
    assert Session.open(day).shot_ids() == ["shot-00001", "shot-00002", "shot-00003"]


def test_shots_taken_into_both_copies_are_all_kept(day, copy):
    save_shots(day, 1, mirror=copy)
    save_shots(copy, 2)
    with SessionWriter(day, mirror=False) as writer:
        save(writer, make_shot(7))
    before = snapshot(copy / "shots")
    with SessionWriter(day, mirror=copy) as writer:
        assert save(writer, make_shot()) == "shot-00004"
        assert "shot-00002.h5 is not the same" in writer.mirror_problem
    assert before.items() <= snapshot(copy / "shots").items()


def test_a_resumed_session_goes_on_with_its_mirror_unless_told_not_to(day, copy, tmp_path):
    save_shots(day, 1, mirror=copy)
    save_shots(day, 1, mirror=False)
    assert Session.open(copy).shot_ids() == ["shot-00001"]
    moved = save_shots(day.rename(tmp_path / "moved"), 1)
    assert snapshot(copy / "shots") == snapshot(moved.path / "shots")
    assert len(moved.shot_ids()) == 3


def test_a_copy_of_the_session_leaves_the_mirror_to_the_original(day, copy, tmp_path):
    save_shots(day, 1, mirror=copy)
    before = snapshot(copy)
    with SessionWriter(shutil.copytree(day, tmp_path / "copied")) as writer:
        writer.save(make_shot())
    assert "is a copy of" in writer.mirror_problem
    assert snapshot(copy) == before


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("is_whole_drive", [True, False])
def test_no_mirror_is_made_again_on_the_bare_mount_point(day, copy, is_named, is_whole_drive):
    drive = copy.parent
    mirror = drive if is_whole_drive else copy
    save_shots(day, 1, mirror=mirror)
    drive.rename(drive.with_name("unplugged"))
    drive.mkdir()
    with SessionWriter(day, mirror=mirror if is_named else None) as writer:
        assert writer.save(make_shot()) == "shot-00002"
    assert "no longer there" in writer.mirror_problem
    drive.rmdir()  # it is still empty
    drive.with_name("unplugged").rename(drive)
    save_shots(day, 0)
    assert snapshot(mirror / "shots") == snapshot(day / "shots")


@pytest.mark.parametrize("known_by", ["its folder", "fstab"])
def test_a_first_mirror_waits_until_its_drive_is_mounted(day, tmp_path, monkeypatch, known_by):
    drive = tmp_path.resolve() / "media" / "usb"
    drive.mkdir(parents=True)
    if known_by == "fstab":
        (tmp_path / "fstab").write_text(f"# drives\nUUID=1 {drive} exfat noauto 0 0\n")
        monkeypatch.setattr(mirroring, "_FSTAB", tmp_path / "fstab")
    else:
        monkeypatch.setattr(mirroring, "_DRIVE_FOLDERS", (drive.parent,))
    with SessionWriter(day, mirror=drive / "day") as writer:
        writer.save(make_shot())
    assert "No drive is mounted" in writer.mirror_problem
    assert not any(drive.iterdir())
    monkeypatch.setattr("os.path.ismount", lambda folder: folder == drive)
    save_shots(day, 0)
    assert Session.open(drive / "day").shot_ids() == ["shot-00001"]


@pytest.mark.parametrize(
    "pattern", ["shots/*2.h5", "notes.jsonl", "saved.jsonl", "session.json", "corrections/*"]
)
def test_a_file_that_was_cut_short_in_the_mirror_is_copied_again(day, copy, pattern):
    session = save_shots(day, 2, mirror=copy)
    session.annotate("shot-00001", rejected=True)
    session.correct("shot-00002", Corrections(hints=Hints(light=[[2, 2, 9, 9]])))
    save_shots(day, 0)
    (file,) = copy.glob(pattern)
    file.write_bytes(file.read_bytes()[:-30])
    with SessionWriter(day) as writer:
        pass
    assert writer.mirror_problem is None
    assert verify_session(copy).damaged == []
    mirrored = Session.open(copy)
    assert mirrored.recorded_checksums() == session.recorded_checksums()
    assert mirrored.annotations() == session.annotations()
    assert mirrored.corrections("shot-00002").hints.light.tolist() == [[2, 2, 9, 9]]


def test_a_file_of_zeros_in_the_mirror_is_copied_again(day, copy):
    save_shots(day, 1, mirror=copy)
    file = Session.open(copy).shot_path("shot-00001")
    file.write_bytes(bytes(file.stat().st_size))  # as a pulled drive can leave it
    save_shots(day, 0)
    assert snapshot(copy / "shots") == snapshot(day / "shots")


def test_a_file_that_was_cut_short_in_the_session_never_replaces_the_mirrors(day, copy):
    file = save_shots(day, 1, mirror=copy).shot_path("shot-00001")
    before = snapshot(copy / "shots")
    file.write_bytes(file.read_bytes()[:-30])
    with SessionWriter(day) as writer:
        pass
    assert "shot-00001.h5 is damaged" in writer.mirror_problem
    assert snapshot(copy / "shots") == before


def test_what_is_said_at_home_reaches_the_mirror_at_once_but_not_from_a_copy(day, copy, tmp_path):
    save_shots(day, 2, mirror=copy)
    Session.open(shutil.copytree(day, tmp_path / "fork")).annotate("shot-00002", note="a trial")
    session = Session.open(day)
    session.annotate("shot-00001", rejected=True)
    session.correct("shot-00002", Corrections(hints=Hints(light=[[2, 2, 9, 9]])))
    shutil.rmtree(day)
    assert Session.open(copy).annotations() == {"shot-00001": Annotation(rejected=True)}
    assert Session.open(copy).corrections("shot-00002").hints.light.tolist() == [[2, 2, 9, 9]]


def test_a_mirror_that_was_away_publishes_no_shot_that_was_rejected_meanwhile(day, copy, tmp_path):
    save_shots(day, 2, mirror=copy)
    copy.parent.rename(tmp_path / "away")
    Session.open(day).annotate("shot-00001", rejected=True)
    assert not copy.parent.exists()
    mirror = tmp_path / "away" / "day"  # mounted at another place
    assert SessionDataset(mirror).shot_ids == ["shot-00002"]
    Session.open(day).annotate("shot-00002", rejected=True)
    with refused(SessionError, "no_shots"):
        export_session(mirror, tmp_path / "out")


def test_a_hung_mirror_does_not_hold_up_a_note(day, copy, monkeypatch):
    save_shots(day, 1, mirror=copy)
    released = threading.Event()
    monkeypatch.setattr("heatlight.storage.session._MIRROR_WAIT_S", 0)
    monkeypatch.setattr(Session, "follow", lambda *_: released.wait())
    Session.open(day).annotate("shot-00001", note="safe")
    released.set()
    assert Session.open(day).annotations()["shot-00001"].note == "safe"
