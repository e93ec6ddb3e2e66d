"""Unicode normalization, sanitization and formatting of text."""

import re
import unicodedata

_CONTROL_CHARACTERS = r"\x00-\x1f\x7f-\x9f"  # C0, DEL and C1.
_CONTROL_PATTERN = re.compile(f"[{_CONTROL_CHARACTERS}]")
_CONTROL_OR_SURROGATE_PATTERN = re.compile(rf"[{_CONTROL_CHARACTERS}\ud800-\udfff]")


def normalize_nfc(text: str) -> str:
    """Compose accents: macOS often stores `é` as `e` followed by a combining accent."""
    return unicodedata.normalize("NFC", text)


def replace_control_characters(
    text: object, replacement: str = " ", *, keep: str = "", keep_surrogates: bool = False
) -> str:
    """Replace each control character that is not in `keep`, so that `text` cannot hold terminal escapes.

    Lone surrogates (undecodable bytes of a file name) are replaced too, unless `keep_surrogates` is true.
    """
    pattern = _CONTROL_PATTERN if keep_surrogates else _CONTROL_OR_SURROGATE_PATTERN
    return pattern.sub(lambda match: match[0] if match[0] in keep else replacement, str(text))


def make_identifier(name: str) -> str:
    """Convert `name` to a single NFC-normalized token."""
    return re.sub(r"\s", "_", replace_control_characters(normalize_nfc(name), keep_surrogates=True))


def format_timestamp(time_s: float) -> str:
    """Format as `m:ss.s`, or as `h:mm:ss.s` from one hour."""
    total_minutes, deciseconds = divmod(round(time_s * 10), 600)
    hours, minutes = divmod(total_minutes, 60)
    prefix = f"{hours}:{minutes:02}" if hours else str(minutes)
    return f"{prefix}:{deciseconds / 10:04.1f}"


def parse_labels(labels: str | None) -> list[str] | None:
    """Split comma-separated labels, and normalize them to NFC like the labels of a corpus."""
    if labels is None:
        return None
    return [label.strip() for label in normalize_nfc(labels).split(",") if label.strip()]
