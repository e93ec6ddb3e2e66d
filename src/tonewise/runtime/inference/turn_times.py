"""Detection of turns whose times cannot refer to their recording."""

import math
from collections.abc import Sequence

from tonewise.runtime.types import Turn

_MIN_MILLISECOND_TURN = 100  # Even one word lasts longer in milliseconds, and few turns do in seconds.
_END_TOLERANCE_S = 1


def diagnose_turn_times(turns: Sequence[Turn], duration_s: float) -> str | None:
    """Return an error message with the likely cause if `turns` lie past the end of the audio, else None."""
    late_turns = [turn for turn in turns if turn.start >= duration_s and turn.start > 0]
    if not late_turns:
        return None
    first_start = min(turn.start for turn in late_turns)
    last_end = max(turn.end if math.isfinite(turn.end) else turn.start for turn in late_turns)
    long_count = sum(_MIN_MILLISECOND_TURN <= turn.end - turn.start < math.inf for turn in late_turns)
    is_milliseconds = 2 * long_count > len(late_turns) and last_end / 1000 <= duration_s + _END_TOLERANCE_S
    # In milliseconds, the turns of the first few seconds still start inside the audio.
    if len(late_turns) < len(turns) and not (is_milliseconds and 2 * len(late_turns) >= len(turns)):
        return None

    if is_milliseconds:
        cause = "the times appear to be in milliseconds: divide them by 1000"
    elif 3600 <= first_start < math.inf and last_end - first_start <= duration_s + _END_TOLERANCE_S:
        offset_s = first_start // 3600 * 3600
        if last_end - offset_s > duration_s + _END_TOLERANCE_S:
            offset_s = first_start
        cause = f"the times appear to have a timecode offset: subtract about {offset_s:.0f} s"
    else:
        cause = "check for times in milliseconds, a timecode offset, or the turns of another recording"
    subject = (
        "every turn starts"
        if len(late_turns) == len(turns)
        else f"{len(late_turns)} of {len(turns)} turns start"
    )
    return f"{subject} past the end of the audio ({duration_s:.1f} s), from {first_start:.1f} s; {cause}"
