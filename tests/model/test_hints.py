import json

import numpy as np
import pytest

from heatlight.errors import InputError
from heatlight.model.hints import Hints, read_hints

POINTS = {"light": [[1, 2, 30, 4]], "paint": [[5, 6, 7, 19], [0, 0, 39, 0]], "sky": [[3, 3]]}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "hints.json").write_text(text, encoding)
    return read_hints(str(tmp_path / "hints.json"), (40, 20))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_an_editor_saved_it(tmp_path, encoding):
    text = json.dumps(POINTS | {"note": "by the door"}, indent=2).replace("\n", "\r\n")
    assert json.loads(read(tmp_path, text, encoding).to_json()) == POINTS


def test_one_kind_is_enough_and_clicks_between_pixels_are_rounded(tmp_path):
    hints = read(tmp_path, '{"paint": [[1.4, 2.6, 3, 4]]}')
    assert (hints.paint.tolist(), hints.light.shape, len(hints)) == ([[1, 3, 3, 4]], (0, 4), 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        ('{"light": [[1, 2, 3, 4],]}', "line 1 column"),
        ("[[1, 2, 3, 4]]", 'no "light" or "paint"'),
        ('{"Light": [], "paint": []}', "'Light' is not a kind"),
        ('{"light": [], "light": []}', "twice"),
        ('{"light": [1, 2, 3, 4]}', "has the entry 1"),
        ('{"light": [[1, 2, 3]]}', r"entry \[1, 2, 3\]"),
        ('{"light": [[1, 2, 3, "4"]]}', "4 numbers"),
        ('{"light": [[1, 2, 3, NaN]]}', "nan"),
        ('{"light": [[1, 2, 3, true]]}', "True"),
        ('{"light": null}', "must be a list"),
        ('{"light": [[0.1, 0.2, 0.3, 0.4]]}', "not fractions"),
        ('{"paint": [[1, 2, 3, 20]]}', "off the image, which is 40x20"),
        ('{"sky": [[-1, 2]]}', "off the image"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"hints\.json .*{cause}"):
        read(tmp_path, text)


def test_points_follow_a_resized_photograph():
    hints = Hints(light=np.array([[0, 0, 39, 19]]), sky=[(20, 10)]).scaled((40, 20), (10, 10))
    assert (hints.light.tolist(), hints.sky.tolist()) == ([[0, 0, 9, 9]], [[5, 5]])
