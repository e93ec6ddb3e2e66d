"""Parsing of `--baseline [WHO=]AUDIO`."""

import os
from collections.abc import Sequence

from tonewise.runtime.errors import UsageError
from tonewise.runtime.inference.analysis import BaselineKey, parse_baseline_key


def parse_baselines(
    arguments: Sequence[str], *, has_turns: bool, split_channels: bool
) -> dict[BaselineKey, list[str]]:
    """Group the enrollment files by speaker, by channel, or under None for all other speech."""
    files_by_key: dict[BaselineKey, list[str]] = {}
    for argument in arguments:
        speaker_or_channel, separator, file = argument.partition("=")
        if not separator or os.path.exists(argument):  # noqa: PTH110 (Path raises on an overlong name)
            files_by_key.setdefault(None, []).append(argument)
            continue
        if not (speaker_or_channel and file):
            raise UsageError(f"--baseline {argument}: expected AUDIO or WHO=AUDIO")
        key = parse_baseline_key(speaker_or_channel, has_turns=has_turns, split_channels=split_channels)
        if key is None:
            raise UsageError(
                f"--baseline {argument}: no such file; WHO must be a speaker with --segments, "
                f"or a channel index with --split-channels, got {speaker_or_channel}"
            )
        files_by_key.setdefault(key, []).append(file)
    return files_by_key
