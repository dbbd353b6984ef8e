"""What the page's corrections, and the verdict's reasons, come to with the real solver."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from heatlight.capture.sim.rendering import render_scene
from heatlight.capture.sim.settings import SMALL
from heatlight.model.shot import Take
from heatlight.storage.result import read_result
from heatlight.storage.writer import SessionWriter
from heatlight.workflows.decomposing.batch import decompose_stored
from heatlight.workflows.decomposing.options import DecomposeOptions
from tests.viewer.serving import serving

SHOT = "shots/shot-00001"


def stored(path, shot):
    with SessionWriter(path) as writer:
        writer.save(shot)
    return writer.session


def extremes(layer):
    """The darkest and the brightest even place, as x, y, away from the picture's edge."""
    inner = cv2.blur(layer[..., 1], (7, 7))[20:-20, 25:-25]
    return [(x + 25, y + 20) for x, y in cv2.minMaxLoc(inner)[2:]]


@pytest.mark.parametrize(
    ("tool", "layer"), [("same-material", "albedo"), ("same-light", "shading")]
)
def test_a_hint_evens_its_two_points_in_the_quick_result_and_the_full_one(tmp_path, tool, layer):
    scene = render_scene(0, SMALL)
    session, points = stored(tmp_path, scene.shot), extremes(getattr(scene, layer))

    def contrasts():
        quick = [
            next(value for name, value, _ in found if name == f"Quick {layer}").split()[1]
            for found in (api.read(f"{SHOT}/pixel", x=x, y=y, quick=True) for x, y in points)
        ]
        decompose_stored(tmp_path, "shot-00001", DecomposeOptions(method="direct"))
        full = getattr(read_result(session.latest_result("shot-00001")), layer)
        pairs = np.array([quick, [full[y, x, 1] for x, y in points]], float)
        return np.log(pairs[:, 1] / pairs[:, 0])

    with serving(tmp_path) as (_, api):
        before = contrasts()
        api.correct(tool=tool, points=points)
        after = contrasts()
    assert (before > 0.5).all()
    assert (np.abs(after) < before / 2).all()


def test_the_verdict_follows_the_mask(tmp_path):
    shot = render_scene(0, SMALL).shot
    pixels_dn = shot.thermal.pixels_dn.copy()
    pixels_dn[20:44, 28:52] = 45_000  # about 180 °C
    stored(tmp_path, replace(shot, thermal=Take(pixels_dn)))
    with serving(tmp_path) as (_, api):
        refused = api.read(f"{SHOT}/details")
        assert refused["is_refused"]
        stroke = {"tool": "mask", "points": [(80, 45), (80, 75)], "radius_px": 38}
        version = api.correct(**stroke)["marks_version"]
        assert not api.read(f"{SHOT}/details")["is_refused"]
        api.correct(tool="restore", replaced=version)
        assert api.read(f"{SHOT}/details")["reasons"] == refused["reasons"]


def test_each_mark_is_removed_alone_also_by_the_next_server(tmp_path):
    session = stored(tmp_path, render_scene(0, SMALL).shot)

    def correct(**step):
        api.correct(**step)
        return api.read(f"{SHOT}/details")["marks"]

    with serving(tmp_path) as (_, api):
        correct(tool="same-material", points=[(20, 30), (80, 60)])
        correct(tool="same-material", points=[(20, 30), (90, 60)])
        correct(tool="same-light", points=[(20, 30), (80, 60)])
        correct(tool="mask", points=[(30, 90)], radius_px=4)
        correct(tool="reference", points=[(149, 63), (152, 66)], albedo="0.18")
        marks = correct(tool="reference", points=[(152, 66), (150, 64)], albedo="20%")
    assert [each.get("albedo") for each in marks] == [None, None, None, "0.2", None]
    with serving(tmp_path) as (_, api):
        while marks:
            gone, *marks = marks
            assert correct(tool=gone["tool"], points=gone["points"], remove=True) == marks
    assert session.corrections_stamp("shot-00001") is None
