"""Phrase templates, sanitized against command injection into NAOqi's speech."""

import re

from tonewise.runtime.utils.text import replace_control_characters

MAX_PHRASE_LENGTH = 200
MAX_FIELD_LENGTH = 40  # Of the value substituted for {name} or {emotion}.

# In NAOqi's speech these start a tag, an arbitrary method call, and an event, respectively.
COMMAND_CHARACTER_PATTERN = r"[\\^$]"


def sanitize_text(text: str, max_length: int) -> str:
    text = re.sub(COMMAND_CHARACTER_PATTERN, " ", replace_control_characters(text))
    return " ".join(text.split())[:max_length]


def format_phrase(template: str, *, name: str | None, emotion: str) -> str:
    """Substitute the placeholders. Without a name, {name} is removed together with its comma."""
    if not name:
        template = re.sub(r"^\{name\}[,、\uff0c]?|[,、\uff0c]?\s*\{name\}", "", template)
    values = {"name": name or "", "emotion": emotion.replace("_", " ")}
    text = re.sub(
        r"\{(name|emotion)\}", lambda match: sanitize_text(values[match[1]], MAX_FIELD_LENGTH), template
    )
    return sanitize_text(text, MAX_PHRASE_LENGTH + 2 * MAX_FIELD_LENGTH)
