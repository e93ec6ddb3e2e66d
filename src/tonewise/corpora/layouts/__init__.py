"""One module per layout. To add a layout, write its module and add the module's name to LAYOUTS."""

from collections.abc import Callable
from importlib import import_module

from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.layout import CorpusSpec, ParsedCorpus
from tonewise.corpora.layouts import manifest

# A module defines `parse_corpus` if the layout has a clip list, or `RELEASE` if filenames identify it.
LAYOUTS = [
    "audformat",
    "emobox",
    "kaldi",
    "banglaser",
    "cremad",
    "emodb",
    "iemocap",
    "msp_improv",
    "ravdess",
    "savee",
    "tess",
]

_MODULES = [import_module(f"{__name__}.{name}") for name in LAYOUTS]

CORPUS_SPECS: list[CorpusSpec] = [module.RELEASE for module in _MODULES if hasattr(module, "RELEASE")]
# In order of precedence. A parser returns None if its layout is absent.
LIST_PARSERS: list[Callable[[FileIndex], ParsedCorpus | None]] = [
    manifest.parse_named_manifest,
    *(module.parse_corpus for module in _MODULES if not hasattr(module, "RELEASE")),
    manifest.parse_any_table,
]
