"""Selecting a microphone by name. PortAudio lists a device once per host API: four times on Windows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tonewise.runtime.errors import InputError

Microphone = dict[str, Any]  # PortAudio's device description, with `is_default` and `host_api_name` added.

# Lists one device's pins separately, including disabled ones, and opens them exclusively.
_KERNEL_STREAMING_API = "Windows WDM-KS"


def select_microphone(query: str, microphones: Sequence[Microphone]) -> Microphone:
    """Return the one microphone that `query` names, under the default microphone's host API if possible."""
    matches = _find_matches(query, microphones)
    if not matches:
        raise InputError(f"--device {query!r} matches no microphone; see tonewise listen --list-devices")
    matches = [match for match in matches if match["host_api_name"] != _KERNEL_STREAMING_API] or matches
    # Names cannot identify a device across host APIs: MME truncates them to 31 characters.
    host_api, match_count = Counter(match["hostapi"] for match in matches).most_common(1)[0]
    if match_count > 1:
        choices = (f"{match['index']} ({match['name']})" for match in matches if match["hostapi"] == host_api)
        raise InputError(f"--device {query!r} matches several microphones; use one of {', '.join(choices)}")
    default_apis = {microphone["hostapi"] for microphone in microphones if microphone["is_default"]}
    return min(matches, key=lambda match: (match["hostapi"] not in default_apis, match["hostapi"]))


def _find_matches(query: str, microphones: Sequence[Microphone]) -> list[Microphone]:
    """Match the whole name, else the query's words in order. The host API's name may follow the device's."""
    query = query.strip().casefold()
    word_pattern = re.compile(".*".join(map(re.escape, query.split())), re.DOTALL)
    names = [microphone["name"].strip().casefold() for microphone in microphones]
    qualified_names = [
        f"{name}, {microphone['host_api_name'].casefold()}"
        for name, microphone in zip(names, microphones, strict=True)
    ]
    for match_name in (re.compile(re.escape(query)).fullmatch, word_pattern.search):
        for candidates in (names, qualified_names):
            if indices := [index for index, name in enumerate(candidates) if match_name(name)]:
                return [microphones[index] for index in indices]
    return []
