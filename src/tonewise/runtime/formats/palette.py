"""Class colors."""

from collections.abc import Sequence
from itertools import cycle

# The colorblind-safe Okabe-Ito palette, without yellow and black, which lack contrast on white or on black.
EMOTION_COLORS = {
    "angry": "#d55e00",
    "sad": "#0072b2",
    "happy": "#e69f00",
    "disgusted": "#009e73",
    "fearful": "#cc79a7",
    "surprised": "#56b4e9",
}
NEUTRAL_COLOR = "#999999"


def assign_colors(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to a hex color. Labels without a fixed color get unused colors before any repeats."""
    fixed_colors = EMOTION_COLORS | {"neutral": NEUTRAL_COLOR}
    unused_colors = [color for label, color in EMOTION_COLORS.items() if label not in labels]
    used_colors = [color for label, color in EMOTION_COLORS.items() if label in labels]
    fallback_colors = cycle(unused_colors + used_colors)
    return {label: fixed_colors.get(label) or next(fallback_colors) for label in labels}
