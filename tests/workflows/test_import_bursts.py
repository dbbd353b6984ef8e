import numpy as np
import pytest

from heatlight import Session, import_files
from heatlight.model.frame import Frame
from heatlight.storage.writer import SessionWriter
from tests.storage.shots import TAKEN_AT, burst_setup, flip_byte, save_burst


def frames(*, lost=(), closed=()):
    """Three seconds of thermal at 60 Hz and visible at 10 Hz. Each frame holds its own number."""
    for number in range(180):
        time_ns = 10**12 + round(number / 60 * 1e9)
        shutter = "running" if number in closed else "complete"
        if number not in lost:
            yield "thermal", Frame(np.full((6, 8), number, "u2"), time_ns, shutter=shutter)
        if number % 6 == 0:
            pixels = np.full((12, 16), number, "u2")
            yield "visible", Frame(pixels, time_ns + 3_000_000, exposure_s=0.002)


def record(folder, **faults):
    with SessionWriter(folder) as writer:
        return folder / "bursts" / save_burst(writer, frames(**faults))


def shots_in(folder):
    session = Session.open(folder)
    return [session.read_shot(shot_id) for shot_id in session.shot_ids()]


def numbers(shots):
    """Each shot's frame number, which its two frames must share."""
    found = [
        (int(shot.visible[0].pixels_dn[0, 0]), int(shot.thermal.pixels_dn[0, 0])) for shot in shots
    ]
    assert all(visible == thermal for visible, thermal in found)
    return [visible for visible, _ in found]


def test_every_photograph_gets_the_thermal_frame_nearest_in_time(cli, tmp_path):
    burst = record(tmp_path / "day")
    Session.open(tmp_path / "day").annotate(burst.name, note="warming", tags=["wall"])
    assert cli("import", burst, "--into", tmp_path / "s").status == 0
    shots = shots_in(tmp_path / "s")
    assert numbers(shots) == list(range(0, 180, 6))
    shot = shots[5]
    assert ((shot.taken_at - TAKEN_AT).total_seconds(), shot.skew_s) == pytest.approx((0.5, -0.003))
    assert (shot.calibration, shot.visible[0].exposure_s) == (burst_setup().calibration, 0.002)
    assert shot.source_name == "burst-00001_0000500ms"
    assert Session.open(tmp_path / "s").annotations()["shot-00006"].tags == ("wall",)


@pytest.mark.parametrize(
    ("every_s", "expected"),
    [
        (1, [0, 60, 120]),
        (0.75, [0, 48, 90, 138]),
        (0.1, range(0, 180, 6)),
        (0.01, range(0, 180, 6)),
        (99, [0]),
    ],
)
def test_every_keeps_its_pace_without_drifting(tmp_path, every_s, expected):
    import_files(record(tmp_path / "day"), tmp_path / "s", every_s=every_s)
    assert numbers(shots_in(tmp_path / "s")) == list(expected)


def test_a_rejected_bursts_shots_are_rejected(tmp_path):
    burst = record(tmp_path / "day")
    session = Session.open(tmp_path / "day")
    session.annotate(burst.name, rejected=True)
    import_files(session.path, session.path, every_s=99)
    assert session.annotations()["shot-00001"].rejected


def test_a_session_takes_its_own_bursts_and_nothing_twice(cli, tmp_path):
    day = record(tmp_path / "day").parents[1]
    assert cli("import", day, "--into", day, "--every", 1).status == 0
    again = import_files(day / "bursts", day, every_s=0.5)
    assert (len(again.imported), len(again.already_present)) == (3, 3)
    assert cli("verify", day).status == 0


def test_frames_out_of_step_or_behind_the_shutter_make_no_shot(tmp_path):
    burst = record(tmp_path / "day", lost=range(22, 27), closed=range(58, 70))
    report = import_files(burst, tmp_path / "s")
    assert set(range(0, 180, 6)) - set(numbers(shots_in(tmp_path / "s"))) == {24, 60, 66}
    assert report.unmatched[0].reason.startswith("3 pairs")


def test_a_damaged_part_costs_only_its_own_second(cli, tmp_path):
    part = record(tmp_path / "day") / "part-00002.h5"
    flip_byte(part, part.stat().st_size - 10)
    outcome = cli("import", part.parent, "--into", tmp_path / "s")
    assert (outcome.status, outcome.stderr.count("part-00002.h5")) == (1, 1)
    assert numbers(shots_in(tmp_path / "s")) == [*range(0, 60, 6), *range(120, 180, 6)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["day/bursts", "--every", "0"], "above 0"),
        (["day/bursts", "--black-hot"], "as they are"),
        ([".", "--every", "1"], "is for a burst"),
        ([], "nothing to import"),
    ],
)
def test_wrong_usage_makes_no_session(cli, tmp_path, monkeypatch, arguments, cause):
    record(tmp_path / "day")
    monkeypatch.chdir(tmp_path)
    outcome = cli("import", *arguments, "--into", "s")
    assert (outcome.status, cause in outcome.stderr) == (2, True)
    assert not (tmp_path / "s").exists()
