import shutil
import threading

import pytest

from heatlight.errors import SessionError
from heatlight.storage import mirror_thread
from heatlight.storage.mirror import Mirror
from heatlight.storage.session import Session
from heatlight.storage.writer import SessionWriter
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
    save_shots(day, 1)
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
    monkeypatch.setattr(mirror_thread, "BRIEF_WAIT_S", 0.05)
    yield answers
    answers.set()


def test_a_hung_mirror_holds_up_no_shot_and_catches_up(day, copy, drive_answers, monkeypatch):
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
        monkeypatch.setattr(mirror_thread, "BRIEF_WAIT_S", 1e9)  # only the first shot waits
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
    monkeypatch.setattr(mirror_thread, "BRIEF_WAIT_S", 1e9)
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
    monkeypatch.setattr(mirror_thread, "HUNG_S", 1e9)
    with SessionWriter(day, mirror=copy) as writer:
        writer.wait_for_mirror(patiently=False, progress=print)
        assert "slow or has hung" in writer.mirror_problem
        drive_answers.set()


def test_a_mirror_that_never_answers_lets_the_run_end(day, copy, drive_answers, monkeypatch):
    monkeypatch.setattr(mirror_thread, "HUNG_S", 0.05)
    with SessionWriter(day, mirror=copy) as writer:
        save(writer, make_shot())
    assert "slow or has hung" in writer.mirror_problem
    assert save_shots(day, 1).shot_ids() == ["shot-00001", "shot-00002"]


def test_a_mirror_that_cannot_be_made_is_reported(day, copy):
    copy.parent.write_text("a file in the way")
    with SessionWriter(day, mirror=copy) as writer:
        assert save(writer, make_shot()) == "shot-00001"
        assert "Cannot write" in writer.mirror_problem


def test_a_mirror_that_belongs_to_something_else_is_refused(day, copy):
    save_shots(copy, 1)
    before = snapshot(copy.parent)
    for mirror, cause in [(copy, "another session"), (copy.parent, "other files")]:
        with pytest.raises(SessionError, match=cause):
            SessionWriter(day, mirror=mirror)
    for mirror in (day, day / "copy", day.parent):
        with pytest.raises(SessionError, match="overlaps"):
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
    with SessionWriter(day) as writer:
        save(writer, make_shot(7))
    before = snapshot(copy / "shots")
    with SessionWriter(day, mirror=copy) as writer:
        assert save(writer, make_shot()) == "shot-00004"
        assert "shot-00002.h5 is not the same" in writer.mirror_problem
    assert before.items() <= snapshot(copy / "shots").items()
