from contextlib import closing

import numpy as np
import pytest

from heatlight.errors import CameraLostError, CameraTimeoutError, ShotError
from heatlight.rigs import shooting
from tests.refusals import refused
from tests.rigs.bench import Bench, sim_rig

pytestmark = pytest.mark.usefixtures("stepped_clock")


def ids_by_band(frames):
    ids = {"visible": [], "thermal": []}
    for band, frame in frames:
        ids[band].append(frame.frame_id)
    return ids


def test_every_frame_is_delivered_or_counted_as_lost():
    bench = Bench()

    def lose_every_tenth(frame):
        if frame.frame_id % 10 == 0:
            raise CameraTimeoutError("Incomplete.")
        return frame

    bench.thermal.alter = lose_every_tenth
    with bench.rig() as rig:
        burst = rig.burst(1.0)
        frames = list(burst)
    for band, ids in ids_by_band(frames).items():
        assert np.all(np.diff(ids) > 0)
        assert burst.lost[band] >= ids[-1] - ids[0] + 1 - len(ids)
        assert len(ids) + burst.lost[band] >= 98
    assert burst.lost["thermal"] >= 9
    assert len({frame.exposure_s for band, frame in frames if band == "visible"}) == 1


def test_a_stalled_consumer_loses_frames_and_not_memory(monkeypatch, stepped_clock):
    monkeypatch.setattr(shooting, "BUFFER_BYTES", 200_000)
    with sim_rig() as rig:
        burst = rig.burst(0.5)
        next(burst)
        stepped_clock.sleep(0.6)
        rest = list(burst)
    assert sum(frame.pixels_dn.nbytes for _, frame in rest) <= 200_000
    assert 1 + len(rest) + sum(burst.lost.values()) >= 98


def test_a_shutter_during_a_burst_counts_as_lost_frames():
    with sim_rig(shutter_s=0.3) as rig:
        burst = rig.burst(1.0)
        next(burst)
        rig.simulator.force_shutter()
        assert all(frame.shutter != "running" for _, frame in burst)
    assert burst.lost["thermal"] >= 27


def test_a_burst_in_dim_light_keeps_the_full_rate():
    with sim_rig() as rig:
        rig.simulator.change_light(0.01)
        exposures_s = {frame.exposure_s for band, frame in rig.burst(0.3) if band == "visible"}
    assert max(exposures_s) < 1 / 100


def test_a_pulled_cable_ends_a_burst_naming_the_camera():
    with sim_rig() as rig:
        burst = rig.burst(60)
        next(burst)
        rig.simulator.unplug("thermal")
        with pytest.raises(CameraLostError, match="thermal"):
            list(burst)
        assert not rig.status().busy


def test_an_unfinished_burst_holds_the_rig_until_it_is_closed():
    with sim_rig({"max_exposures": 1}) as rig:
        with closing(rig.burst(60)) as burst:
            next(burst)
            with refused(ShotError, "busy"):
                rig.take_shot()
        assert rig.take_shot().concerns == ()
