import re
from math import radians

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.paths import REPOSITORY_ROOT
from tonewise import InputError, Span
from tonewise.apps.robot.joints import clamp_pose
from tonewise.apps.robot.phrases import format_phrase
from tonewise.apps.robot.reactions import DEFAULT_REACTIONS_PATH, read_reactions

EMOTIONS = ["angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised"]


@pytest.fixture
def parse_reactions(tmp_path):
    def parse_reactions(text, encoding="utf-8"):
        (path := tmp_path / "custom.toml").write_bytes(text.encode(encoding))
        return read_reactions(path, [*EMOTIONS, "Boredom"])

    return parse_reactions


def get_reaction(reactions, emotion, uncertain=False):
    return reactions.get_reaction(Span(0, 1, emotion, 0.9, uncertain))


def test_defaults_cover_every_emotion_within_joint_limits():
    reactions = read_reactions(None, EMOTIONS)
    assert 0 < reactions.cooldown_s <= 3
    for emotion in EMOTIONS:
        reaction = get_reaction(reactions, emotion)
        assert reaction.name == emotion and reaction.pose and all(reaction.phrases)
        assert clamp_pose(reaction.pose) == reaction.pose
    gestures = {get_reaction(reactions, emotion).gesture for emotion in EMOTIONS}
    assert {"cover_eyes", "spread_hands"} <= gestures
    names = [get_reaction(reactions, label).name for label in ["Anger", "hap", "7"]]
    assert names == ["angry", "happy", "other"]
    assert get_reaction(reactions, "angry", uncertain=True).name == "listening"


def test_file_overrides_only_given_keys(parse_reactions):
    text = """cooldown_s = 0.5
    [Anger]
    eyes = "#FF0080"
    gesture = "point"
    [bored]
    say = ["Müde, {name}?"]
    [gestures.point]
    arms = "right"
    ShoulderRoll = 30
    """
    reactions, defaults = parse_reactions(text), parse_reactions("")
    angry, bored = get_reaction(reactions, "angry"), get_reaction(reactions, "Boredom")
    assert reactions.cooldown_s == 0.5
    assert (angry.eye_color, angry.pose) == (0xFF0080, {"RShoulderRoll": radians(-30)})
    assert angry.phrases == get_reaction(defaults, "angry").phrases
    assert (bored.phrases, bored.gesture) == (["Müde, {name}?"], get_reaction(defaults, "other").gesture)
    assert parse_reactions(text.replace("\n", "\r\n"), "utf-8-sig") == reactions
    assert parse_reactions(DEFAULT_REACTIONS_PATH.read_text()) == defaults


def test_documented_example_is_valid(parse_reactions):
    page = (REPOSITORY_ROOT / "docs" / "robot.md").read_text("utf-8")
    [example] = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert get_reaction(parse_reactions(example), "happy").gesture == "wave"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[angery]", "unknown key 'angery'"),
        ("[angry]\n[anger]", "same class"),
        ("angry = 3", "must be a section"),
        ("[angry]\ncolor = 'red'", "'color' is unknown"),
        ("[angry]\ncooldown_s = 1", "above the first section"),
        ("[angry]\neyes = 'mauve'", "#rrggbb"),
        ("[angry]\ngesture = 'dance'", "spread_hands"),
        ("[angry]\ngesture = ['cover_eyes']", "is unknown"),
        ("[müde]", 'like ["müde"]'),
        ("[angry]\nsay = 3", "in quotes"),
        ("[angry]\nsay = “Hello”", "line 2"),
        ("[angry]\nsay = 'Hello {Name}'", "{name}"),
        ("[angry]\nsay = '^call(ALMotion.wakeUp())'", "plain text"),
        ("[angry]\nsay = 'a \\pau=500\\ b'", "plain text"),
        (f"[angry]\nsay = '{'a' * 201}'", "at most 200 characters, got 201"),
        ("[gestures.kick]\nKneePitch = 20", "'KneePitch' is unknown"),
        ("[gestures.bend]\nElbowRoll = 20", "from -88.5 to -2"),
        ("[gestures.bend]\nElbowRoll = nan", "from -88.5 to -2"),
        ("cooldown_s = -1", "from 0 to 3600"),
        ("cooldown_s = true", "from 0 to 3600"),
    ],
)
def test_rejects_invalid_configuration(parse_reactions, text, message):
    with pytest.raises(InputError, match=f"custom.toml: .*{re.escape(message)}"):
        parse_reactions(text)


@pytest.mark.parametrize(
    ("template", "expected"),
    [("Hello, {name}!", "Hello!"), ("{name}, go on", "go on"), ("Oh, {name}, no", "Oh, no"), ("{name}", "")],
)
def test_omits_unknown_name(template, expected):
    assert format_phrase(template, name=None, emotion="sad") == expected


@given(st.text("\\^$\x1b\n{}ab", max_size=500), st.text("\\^$\x00{}ab", max_size=500))
def test_strips_commands_from_substituted_values(name, emotion):
    text = format_phrase("Hi {name} {emotion}.", name=name, emotion=emotion)
    assert re.fullmatch(r"Hi[ab{} ]{0,82}\.", text)
