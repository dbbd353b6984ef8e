import numpy as np
import pytest

from heatlight.errors import ShotError
from heatlight.rigs import shooting
from heatlight.rigs.person import INSTRUCTIONS, Human
from tests.refusals import refused
from tests.rigs.bench import Bench, sim_rig

LAMP_ROOM = {"light": "lamp", "time_constant_s": 0.3}


def fitted_onset_s(record):
    """Where the mean warming curve, followed back, leaves the cold level."""
    times_s, level = np.array(record.times_s), record.pixels_dn.mean(axis=(1, 2))
    rise = level - level[times_s < -0.02].mean()
    warm = times_s > 0.02

    def misfit(onset_s, constant_s):
        curve = 1 - np.exp(-(times_s[warm] - onset_s) / constant_s)
        return np.sum((rise[warm] - curve * (curve @ rise[warm]) / (curve @ curve)) ** 2)

    grid = [(t, c) for t in np.linspace(-0.3, 0.3, 121) for c in np.linspace(0.2, 0.4, 21)]
    return min(grid, key=lambda point: misfit(*point))[0]


@pytest.mark.slow
def test_the_simulated_lamp_is_switched_for_each_shot():
    with sim_rig({"transient_s": 1.0}, **LAMP_ROOM) as rig:
        shots = [rig.take_shot(), rig.take_shot()]
    for shot in shots:
        record = shot.transient
        assert record.pixels_dn.shape == (len(record.times_s), 64, 80)
        assert len(record.times_s) <= 50
        assert np.all(np.diff(record.times_s) > 0)
        assert record.times_s[0] < 0 < record.times_s[-1] < 1
        assert fitted_onset_s(record) == pytest.approx(0, abs=0.02)
        assert shot.concerns == ()


@pytest.mark.slow
def test_a_lamp_switched_by_hand_is_timed_from_the_visible_frames():
    bench, switched_ns, visible_ns = Bench(**LAMP_ROOM), [], []
    bench.visible.alter = lambda frame: visible_ns.append(frame.host_time_ns) or frame

    def follow(instruction):
        if instruction == INSTRUCTIONS["lamp_on"]:
            switched_ns.append(bench.simulator.switch_lamp(True))

    stages = []
    with bench.rig() as rig:
        shot = rig.take_shot(
            transient_s=1.0, human=Human(say=follow), progress=lambda *step: stages.append(step)
        )
    assert not [stage for stage, *_ in stages if "lamp" in stage]
    after = np.searchsorted(visible_ns, switched_ns[0])
    between_frames_s = (visible_ns[after] - visible_ns[after - 1]) / 1e9
    assert fitted_onset_s(shot.transient) == pytest.approx(0, abs=between_frames_s / 2 + 0.02)
    assert shot.concerns == ()


def test_a_lamp_that_never_comes_on(monkeypatch):
    monkeypatch.setattr(shooting, "LAMP_WAIT_S", 0.2)
    with Bench(**LAMP_ROOM).rig() as rig, refused(ShotError, "no_lamp"):
        rig.take_shot(transient_s=1.0)
