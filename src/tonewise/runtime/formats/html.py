"""Standalone HTML writer: the viewer, with each recording's spans, waveform peaks and audio embedded."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

from tonewise.runtime.formats.palette import assign_colors
from tonewise.runtime.formats.preview import PEAKS_PER_S, PreviewEncoder
from tonewise.runtime.inference.analysis import Analysis, group_spans_by_track

VIEWER_DIRECTORY = Path(__file__).with_name("viewer")
VIEWER_MODULES = ["dom.js", "chart.js", "panels.js", "viewer.js", "offline.js"]  # In dependency order.


def format_spans(analyses: Iterable[Analysis], labels: Sequence[str]) -> Iterator[str]:
    style = _read_asset("viewer.css")
    # A file:// page cannot import modules, so they are concatenated.
    script = re.sub(r"^import .*\n", "", "".join(map(_read_asset, VIEWER_MODULES)), flags=re.MULTILINE)
    yield Template(_read_asset("offline.html")).substitute(
        style=style, script=script, style_hash=_compute_csp_hash(style), script_hash=_compute_csp_hash(script)
    )
    for analysis in analyses:
        yield from _format_recording(analysis, labels)


def _format_recording(analysis: Analysis, labels: Sequence[str]) -> Iterator[str]:
    """Yield a JSON script element for `parseRecording` in viewer.js, streaming the MP3 as it is encoded."""
    analysis.spans = list(analysis.spans)
    if analysis.error_message and not analysis.duration_s:
        return
    preview = PreviewEncoder(analysis.audio, split_channels=analysis.channels[0] is not None)
    file_name = escape(str(analysis.file))
    yield f'<script type="application/json" class="recording" data-file="{file_name}">{{"mp3Chunks": ['
    for index, chunk in enumerate(preview.encode_mp3()):
        yield f'{", " if index else ""}"{_encode_base64(chunk)}"'
    fields = {
        "file": analysis.file,
        "name": analysis.name,
        "duration": analysis.duration_s,
        "error": analysis.error_message,
        "colors": assign_colors(labels),
        "peaksPerSecond": PEAKS_PER_S,
        "peaks": [_encode_base64(peaks) for peaks in preview.peaks],
        "tracks": [
            {"name": str(track), "channel": track.channel, "spans": [span.to_dict() for span in spans]}
            for track, spans in group_spans_by_track(analysis.spans, analysis.channels).items()
            if spans or track.channel is not None or not analysis.spans
        ],
        "downloads": _build_downloads(analysis, labels),
    }
    # Escaping "<" prevents user-supplied text from closing the script element.
    yield "], " + json.dumps(fields)[1:].replace("<", "\\u003c") + "</script>\n"


def _build_downloads(analysis: Analysis, labels: Sequence[str]) -> list[dict[str, Any]]:
    from tonewise.runtime.formats import FORMATS  # Deferred: the registry imports this module.

    return [
        {
            "format": name,
            "suffix": output_format.suffix,
            "text": "".join(output_format.format_spans([analysis], labels)),
        }
        for name, output_format in FORMATS.items()
        if output_format.format_spans is not format_spans
    ]


def _read_asset(file_name: str) -> str:
    return (VIEWER_DIRECTORY / file_name).read_text(encoding="utf-8")


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{_encode_base64(hashlib.sha256(text.encode()).digest())}'"


def _encode_base64(data: bytes | bytearray) -> str:
    return b64encode(data).decode()
