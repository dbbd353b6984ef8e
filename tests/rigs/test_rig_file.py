import math
import os
import re
from contextlib import suppress
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from heatlight.errors import RigFileError
from heatlight.rigs.rig_file import load_rig, preset_names, preset_text
from heatlight.rigs.rig_parsing import keys_by_table, parse_rig
from tests.refusals import refused

RIG = """\
version = 1
distance_m = 2.5

[visible]
backend = "harvesters"
serial = "0123"
producer = "sdk/ids.cti"

[thermal]
backend = "uvc"
family = "boson"

[shot]
frames_averaged = 3
"""


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HEATLIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def load(text, encoding="utf-8"):
    Path("rigs").mkdir(exist_ok=True)
    Path("rigs/field.toml").write_bytes(text.encode(encoding))
    return load_rig("rigs/field.toml")


def test_values_are_read_and_paths_start_at_the_file(tmp_path):
    rig = load(RIG)
    assert (rig.name, rig.distance_m, rig.shot.frames_averaged) == ("field", 2.5, 3)
    assert (rig.visible.serial, rig.thermal.family) == ("0123", "boson")
    assert rig.visible.producer == tmp_path / "rigs/sdk/ids.cti"
    assert rig.calibration == tmp_path / "rigs/field.calibration.json"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + RIG,
        RIG.replace("\n", "\r\n"),
        RIG.replace("\n", "\r"),
        RIG.replace("\n", " \t\n  ").rstrip(),
        RIG.replace('"sdk/ids.cti"', r"'sdk\ids.cti'"),
        RIG.replace('"sdk/ids.cti"', r'".\\sdk\\ids.cti"'),
        RIG.replace("= 3", '= "3"'),
        RIG.replace("version = 1", "# Zoë's rig"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_rig(saved):
    assert load(saved) == load(RIG)


@pytest.mark.parametrize(
    ("right", "typed", "words"),
    [
        ("frames_averaged", "frames_avaraged", "`shot.frames_avaraged` .* mean `frames_averaged`"),
        ("frames_averaged", "Frames-Averaged", "mean `frames_averaged`"),
        ("distance_m", "distance", "`distance` .* mean `distance_m`"),
        ("[thermal]", "[thermel]", r"`thermel` .* mean `thermal`\?$"),
        ("[visible]", "[rgb]", "mean `visible`"),
        ('backend = "uvc"', 'bakend = "uvc"', r"`thermal.bakend` .* mean `backend`\?$"),
        ('"harvesters"', '"Harvester"', '`visible.backend` is "Harvester".* mean "harvesters"'),
        ("frames_averaged", "distance_m", "`shot.distance_m` .* top of the file"),
        ('serial = "0123"', 'trigger = "free"', r"`trigger` goes under \[shot\]"),
        ('serial = "0123"', "zzz = 1", "The keys there are backend, family"),
        ('serial = "0123"', "size_px = [640]", r"`visible.size_px` is \[640\].* more numbers"),
        ("frames_averaged = 3", "min_exposures = 9\nmax_exposures = 3", r"shot: min_exposures \(9"),
        ('"boson"', '"webcam"', "no thermal camera .* auto, boson, lepton"),
        (
            'family = "boson"',
            'producer = "a.cti"',
            '`thermal.producer` has no effect on backend "uvc',
        ),
        ('family = "boson"', "black_level_dn = 4", r"Move it under \[visible\]"),
        ('"uvc"', '"sim"', "Make both real"),
        ("[shot]", "[sim]\nseed = 4\n[shot]", r"\[sim\] has no effect"),
        ('"sdk/ids.cti"', r'"C:\Users\ids.cti"', "Line 7 .* single quotes"),
        ('"sdk/ids.cti"', r'"sdk\new\tl.cti"', "producer` .* single quotes"),
        ('"0123"', "0123", "Line 6 .* in quotes"),
        ('"uvc"', "uvc", "Line 10 is `backend = uvc`. Put text in quotes"),
        ('"uvc"', "“uvc”", "straight quotes"),
        ("2.5", "2,5", "decimal as 1.5"),
        ("2.5", "2.5 m", "number alone"),
        ("distance_m = ", "distance_m: ", "key = value"),
        ("distance_m =", "distance_m\u00a0=", "non-breaking space"),
        ("[shot]", "[thermal]", "only once"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_intention(right, typed, words):
    with pytest.raises(RigFileError, match=rf"^rigs.field\.toml.*{words}"):
        load(RIG.replace(right, typed))


@pytest.mark.parametrize(
    ("right", "typed", "key"),
    [
        ("= 3", "= 0", "shot.frames_averaged"),
        ("= 3", "= 2.5", "shot.frames_averaged"),
        ("= 3", "= true", "shot.frames_averaged"),
        ("= 2.5", "= nan", "distance_m"),
        ('backend = "uvc"', "", "thermal.backend"),
        ('family = "boson"', "device = -1", "thermal.device"),
        ('serial = "0123"', "nodes = {Gamma = [1]}", "visible.nodes.Gamma"),
        ('"sdk/ids.cti"', '""', "visible.producer"),
    ],
)
def test_a_wrong_value_is_refused_by_its_key(right, typed, key):
    with refused(RigFileError, "invalid_rig", keys=(key,)) as error:
        load(RIG.replace(right, typed))
    assert key in str(error.value)


def test_every_mistake_is_listed_at_once():
    with refused(RigFileError, "invalid_rig", keys=("visible.serail", "thermal.famliy")):
        load(RIG.replace("serial", "serail").replace("family", "famliy"))


@pytest.mark.parametrize(
    ("text", "encoding", "code"),
    [
        (RIG, "utf-16", "unreadable"),
        ("", "utf-8", "invalid_rig"),
        ("#\n" * 200_000, "utf-8", "too_long"),
        ("a = " + "[\n" * 5000, "utf-8", "invalid_toml"),
        ("version = 0x" + "f" * 5000, "utf-8", "too_long"),
        ("version = 2\nnew_key = 1", "utf-8", "later_version"),
    ],
    ids=["utf-16", "empty", "huge", "deep", "long line", "later"],
)
def test_what_is_no_rig_file_is_refused(text, encoding, code):
    with refused(RigFileError, code):
        load(text, encoding)


@pytest.mark.skipif(os.name == "nt", reason="the path is a good one on Windows")
def test_a_path_on_a_windows_drive_is_not_taken_for_a_relative_one():
    with refused(RigFileError, "invalid_rig", keys=("replay.folder",)):
        load("[replay]\nfolder = 'D:\\pairs'")


def test_the_working_distance_may_be_infinite():
    assert load(RIG.replace("2.5", "inf")).distance_m == math.inf


def test_a_replay_table_is_a_whole_rig_and_needs_calibrating_only_if_unaligned(tmp_path):
    rig = load('[replay]\nfolder = "pairs"')
    assert (rig.visible.backend, rig.thermal.backend) == ("replay", "replay")
    assert (rig.replay.folder, rig.calibration) == (tmp_path / "rigs/pairs", None)
    assert load('[replay]\nfolder = "pairs"\naligned = false').calibration is not None


def test_a_folder_is_a_replay_rig_unless_a_preset_has_its_name(tmp_path):
    Path("sim").mkdir()
    assert load_rig("sim").replay is None
    assert load_rig("./sim").replay.folder == tmp_path / "sim"


def test_a_file_is_found_without_its_ending_and_before_a_preset():
    Path("sim.toml").write_text("[sim]\nseed = 7")
    assert load_rig("sim").sim.seed == 7


@pytest.mark.parametrize(
    ("typed", "meant"), [("boson_ids", "boson-ids"), ("feild.toml", "field.toml")]
)
def test_an_unknown_rig_suggests_the_nearest(typed, meant):
    Path("field.toml").touch()
    with refused(RigFileError, "no_rig", meant=meant):
        load_rig(typed)


@pytest.mark.parametrize("name", preset_names())
def test_a_preset_is_valid_also_with_its_commented_keys_on(name, tmp_path):
    rig = load_rig(name)
    kept = tmp_path / f"home/rigs/{name}.calibration.json"
    assert (rig.name, rig.calibration) == (name, kept if rig.is_hardware else None)
    uncommented = re.sub(r"^# (\w+ = )", r"\1", preset_text(name), flags=re.MULTILINE)
    assert load(uncommented).visible.backend == rig.visible.backend


def test_the_manual_has_every_key_and_preset_and_its_examples_are_valid():
    docs = Path(__file__).parents[2] / "docs"
    page = (docs / "rigs.md").read_text(encoding="utf-8")
    keys = keys_by_table()
    names = [*keys[""], *keys["visible"], *keys["replay"], *preset_names()]
    assert [name for name in names if not re.search(rf"`\[?{name}\]?`", page)] == []
    examples = re.findall(r"```toml\n(.*?)```", page, flags=re.DOTALL)
    assert examples
    for example in examples:
        load(example)


scalars = st.one_of(
    st.booleans(),
    st.integers(),
    st.floats(),
    st.dates(),
    st.text(max_size=8),
    st.sampled_from(["sim", "replay", "uvc", "boson", "~nobody", "²", "hardware"]),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)
places = st.sampled_from([(table, key) for table, keys in keys_by_table().items() for key in keys])


@settings(max_examples=150)
@given(st.sampled_from([RIG, "[sim]", "[replay]\nfolder = 'a'"]), places, values)
def test_any_value_for_any_key_gives_a_rig_or_our_error(text, place, value):
    tables, (table, key) = tomlkit.parse(text).unwrap(), place
    (tables.setdefault(table, {}) if table else tables)[key] = value
    with suppress(RigFileError):
        assert parse_rig(tomlkit.dumps(tables), Path("a.toml")).name


@settings(max_examples=150)
@given(st.integers(0, len(RIG)), st.integers(0, 9), st.text("\n\r\"'[]{}=.,#\\ a1\0é", max_size=5))
def test_any_slip_of_the_keyboard_gives_a_rig_or_our_error(start, removed, inserted):
    with suppress(RigFileError):
        assert parse_rig(RIG[:start] + inserted + RIG[start + removed :], Path("a.toml")).name


@given(st.text(max_size=300).filter(lambda name: not name.startswith(("/", "."))))
def test_any_name_gives_a_rig_or_our_error(name):
    with suppress(RigFileError):
        assert load_rig(name).name
