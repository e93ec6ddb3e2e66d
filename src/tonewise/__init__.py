"""Speech emotion recognition with timestamps."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

# Official ONNX Runtime builds send telemetry to Microsoft, from threads that start on import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from tonewise.runtime.errors import InputError, ModelError, TonewiseError, UsageError
from tonewise.runtime.inference.recognizer import Recognizer
from tonewise.runtime.inference.stream import Stream
from tonewise.runtime.types import Span, Turn

__all__ = [
    "Analysis",
    "AnalysisOptions",
    "InputError",
    "ModelError",
    "Recognizer",
    "Span",
    "Stream",
    "TonewiseError",
    "Turn",
    "UsageError",
    "analyze_file",
    "analyze_files",
    "read_turns",
]

# Imported on first use, to keep `import tonewise` fast.
_LAZY_EXPORTS = {
    "Analysis": "tonewise.runtime.inference.analysis",
    "AnalysisOptions": "tonewise.runtime.inference.analysis",
    "analyze_file": "tonewise.runtime.inference.analysis",
    "analyze_files": "tonewise.batch.runner",
    "read_turns": "tonewise.runtime.formats.readers",
}

if TYPE_CHECKING:
    from tonewise.batch.runner import analyze_files
    from tonewise.runtime.formats.readers import read_turns
    from tonewise.runtime.inference.analysis import Analysis, AnalysisOptions, analyze_file
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_EXPORTS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY_EXPORTS[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
