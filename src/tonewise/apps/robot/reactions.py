"""The reaction for each emotion: the default configuration, with overrides from the user's TOML file."""

import re
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tonewise.apps.robot.joints import ARM_JOINT_LIMITS, Pose, convert_arm_angle
from tonewise.apps.robot.phrases import COMMAND_CHARACTER_PATTERN, MAX_PHRASE_LENGTH
from tonewise.corpora.labels import normalize_label
from tonewise.runtime.errors import InputError
from tonewise.runtime.types import Span
from tonewise.runtime.utils.files import read_text

DEFAULT_REACTIONS_PATH = Path(__file__).with_suffix(".toml")
MAX_COOLDOWN_S = 3600
MAX_FILE_BYTES = 1 << 20
NAMED_COLORS = {
    "red": "#ff0000",
    "orange": "#ff6000",
    "yellow": "#ffd000",
    "green": "#00ff00",
    "cyan": "#00ffff",
    "blue": "#0000ff",
    "purple": "#8000ff",
    "pink": "#ff4080",
    "white": "#ffffff",
    "off": "#000000",
}
ARM_SIDES = {"both": "LR", "left": "L", "right": "R"}

TomlTable = dict[str, Any]


@dataclass(frozen=True)
class Reaction:
    name: str
    eye_color: int  # 0xRRGGBB.
    gesture: str | None
    pose: Pose
    phrases: Sequence[str]


@dataclass(frozen=True)
class Reactions:
    cooldown_s: float
    sections: Mapping[str, Reaction]

    def get_reaction(self, span: Span) -> Reaction:
        name = "listening" if span.uncertain or span.emotion is None else _get_section_name(span.emotion)
        return self.sections.get(name, self.sections["other"])


def read_reactions(path: Path | None, labels: Sequence[str]) -> Reactions:
    """Read and validate the entire configuration for a model's `labels`, so that no reaction fails later."""
    if path and path.is_file() and (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise InputError(f"{path}: a reactions file must be at most {MAX_FILE_BYTES:,} bytes, got {size:,}")
    text = read_text(path) if path else ""
    try:
        defaults = tomllib.loads(read_text(DEFAULT_REACTIONS_PATH))
        return _merge_reactions(defaults, tomllib.loads(text), labels)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: invalid TOML: {error}; write values like say = "Hello", with straight quotes, '
            'and section names with accents or spaces like ["müde"]'
        ) from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _get_section_name(label: str) -> str:
    return normalize_label(label).casefold()


def _merge_reactions(defaults: TomlTable, overrides: TomlTable, labels: Sequence[str]) -> Reactions:
    cooldown_s = overrides.pop("cooldown_s", defaults.pop("cooldown_s"))
    gestures = defaults.pop("gestures") | _validate_table("gestures", overrides.pop("gestures", {}))
    poses = {name: _parse_pose(f"gestures.{name}", table) for name, table in gestures.items()}
    valid_names = list(dict.fromkeys([*defaults, *map(_get_section_name, labels)]))
    keys_by_name: dict[str, str] = {}
    for key, table in overrides.items():
        if (name := _get_section_name(key)) not in valid_names:
            raise ValueError(
                f"unknown key {key!r}; expected cooldown_s, gestures, or one of {', '.join(valid_names)}"
            )
        if keys_by_name.setdefault(name, key) != key:
            raise ValueError(f"[{keys_by_name[name]}] and [{key}] name the same class; remove one")
        defaults[name] = defaults[name if name in defaults else "other"] | _validate_table(key, table)
    return Reactions(
        _validate_number("cooldown_s", cooldown_s, 0, MAX_COOLDOWN_S),
        {name: _parse_reaction(name, table, poses) for name, table in defaults.items()},
    )


def _parse_reaction(name: str, table: TomlTable, poses: Mapping[str, Pose]) -> Reaction:
    if "cooldown_s" in table:
        raise ValueError(f"cooldown_s is inside [{name}]; move it above the first section")
    for key in table:
        _validate_choice(f"[{name}] key", key, ["eyes", "gesture", "say"])
    eyes, gesture, templates = str(table["eyes"]).strip().lower(), table["gesture"], table["say"]
    if not re.fullmatch("#[0-9a-f]{6}", color := NAMED_COLORS.get(eyes, eyes)):
        raise ValueError(f"[{name}] eyes must be #rrggbb or one of {', '.join(NAMED_COLORS)}, got {eyes!r}")
    pose = {} if gesture == "" else poses[_validate_choice(f"[{name}] gesture", gesture, poses)]
    phrases = [
        _validate_phrase(f"[{name}] say", template)
        for template in (templates if isinstance(templates, list) else [templates])
    ]
    return Reaction(name, int(color[1:], 16), gesture or None, pose, phrases or [""])


def _parse_pose(section: str, table: Any) -> Pose:
    angles = dict(_validate_table(section, table))
    sides = ARM_SIDES[_validate_choice(f"[{section}] arms", angles.pop("arms", "both"), ARM_SIDES)]
    for joint, value in angles.items():
        _validate_choice(f"[{section}] joint", joint, ARM_JOINT_LIMITS)
        _validate_number(f"[{section}] {joint}", value, *ARM_JOINT_LIMITS[joint])
    return {
        side + joint: convert_arm_angle(side, joint, value)
        for side in sides
        for joint, value in angles.items()
    }


def _validate_phrase(location: str, phrase: Any) -> str:
    if not isinstance(phrase, str):
        raise ValueError(f"{location} must be a string in quotes, or a list of strings, got {phrase!r}")
    if len(phrase) > MAX_PHRASE_LENGTH:
        raise ValueError(f"{location} must have at most {MAX_PHRASE_LENGTH} characters, got {len(phrase)}")
    if match := re.search(COMMAND_CHARACTER_PATTERN, phrase):
        raise ValueError(f"{location} contains {match[0]}, which starts a NAOqi command; use plain text")
    for placeholder in re.findall(r"\{[^{}]*\}?|\}", phrase):
        _validate_choice(f"{location} placeholder", placeholder, ["{name}", "{emotion}"])
    return phrase.strip()


def _validate_table(section: str, table: Any) -> TomlTable:
    if not isinstance(table, dict):
        raise ValueError(f"{section} must be a section, headed [{section}], got {table!r:.80}")
    return table


def _validate_choice(location: str, value: Any, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        raise ValueError(f"{location} {value!r} is unknown; expected one of {', '.join(choices)}")
    return value


def _validate_number(location: str, value: Any, minimum: float, maximum: float) -> float:
    if type(value) not in (int, float) or not minimum <= value <= maximum:
        raise ValueError(
            f"{location} must be an unquoted number from {minimum:g} to {maximum:g}, got {value!r}"
        )
    return float(value)
