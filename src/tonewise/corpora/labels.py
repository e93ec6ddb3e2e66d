"""The emotion label vocabulary shared by all corpora, and merging and dropping of classes."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache

from tonewise.corpora.utterance import Utterance
from tonewise.runtime.errors import UsageError
from tonewise.runtime.utils.text import normalize_nfc

# Only inflections and the codes used by published corpora. Semantic mappings, such as amusement to happy or
# anxiety to fearful, are for the user to request with `merge`.
_ALIASES_BY_LABEL = {
    "angry": "ang anger",
    "bored": "bor boredom boredem",
    "calm": "calmness",
    "contemptuous": "contempt",
    "disgusted": "dis disgust",
    "enthusiastic": "enthusiasm",
    "excited": "exc excitement",
    "fearful": "fea fear",
    "frustrated": "fru frustration",
    "happy": "hap happiness joy joyful",
    "neutral": "neu neutrality",
    "sad": "sadness",
    "surprised": "sur surprise pleasant_surprise pleasant_surprised",
}
_LABEL_BY_ALIAS = {
    alias: label for label, aliases in _ALIASES_BY_LABEL.items() for alias in [label, *aliases.split()]
}


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """Map `anger`, `ang` and `Angry` to `angry`. A custom label keeps its spelling."""
    label = normalize_nfc(" ".join(label.replace("\0", " ").split()))
    alias = unicodedata.normalize("NFKC", label).lower().rstrip(".")  # NFKC maps full-width letters to ASCII.
    return _LABEL_BY_ALIAS.get(alias.replace(" ", "_"), label)


def is_standard_label(label: str) -> bool:
    return normalize_label(label) in _ALIASES_BY_LABEL


def relabel(
    utterances: list[Utterance], *, merge: Mapping[str, str], drop: Collection[str]
) -> tuple[list[Utterance], list[str]]:
    """Merge classes, then drop classes. Return the remaining utterances and a note on each change."""
    counts = Counter(utterance.emotion for utterance in utterances)
    merge = {
        _resolve_label(source, counts, "merge"): normalize_label(target) for source, target in merge.items()
    }
    for source, target in merge.items():
        if not target:
            raise UsageError(f"merge: the target class for {source} must not be empty")
        if merge.get(target, target) != target:
            raise UsageError(
                f"merge: {target} is itself merged into {merge[target]}; "
                f"merge {source} directly into the final class"
            )
    dropped_labels = {_resolve_label(label, {*counts, *merge.values()}, "drop") for label in drop}
    if conflicts := dropped_labels & merge.keys():
        raise UsageError(f"{min(conflicts)} is both merged and dropped; remove it from merge or from drop")
    merged = [
        replace(utterance, emotion=merge[utterance.emotion]) if utterance.emotion in merge else utterance
        for utterance in utterances
    ]
    remaining = [utterance for utterance in merged if utterance.emotion not in dropped_labels]
    if not remaining:
        raise UsageError(
            f"drop excludes every class ({', '.join(sorted(dropped_labels))}); keep at least one"
        )
    merged_counts = Counter(utterance.emotion for utterance in merged)
    return remaining, [
        *_find_label_warnings({utterance.emotion for utterance in remaining}),
        *(f"{source} is merged into {target} ({counts[source]:,} clips)" for source, target in merge.items()),
        *(f"{label} is dropped ({merged_counts[label]:,} clips)" for label in sorted(dropped_labels)),
    ]


def _find_label_warnings(labels: set[str]) -> list[str]:
    """Warn about numeric labels, and labels that differ only in case or trailing punctuation."""
    if all(label.isdigit() for label in labels):
        return [f"the classes are numbers; name them with merge, such as {min(labels)}=angry"]
    key_by_label = {label: label.casefold().rstrip(".,;:!? ") for label in sorted(labels)}
    label_by_key = {key: label for label, key in key_by_label.items()}
    return [
        f"{label} and {label_by_key[key_by_label[label]]} are two classes; merge them if that is unintended"
        for label in sorted(labels - set(label_by_key.values()))
    ]


def _resolve_label(label: str, valid_labels: Collection[str], parameter_name: str) -> str:
    normalized_label = normalize_label(label)
    if normalized_label not in valid_labels:
        suggestion = get_close_matches(normalized_label, valid_labels, n=1, cutoff=0)[0]
        raise UsageError(
            f"no class {label!r} to {parameter_name}; did you mean {suggestion!r}? "
            f"The classes are {', '.join(sorted(valid_labels)[:20])}"
        )
    return normalized_label
