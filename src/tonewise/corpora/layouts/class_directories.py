"""One directory per class: `angry/a.wav`, `train/angry/a.wav`, `ann/angry/a.wav` or `angry/ann/a.wav`."""

import re
from collections import Counter

from tonewise.corpora.columns import find_split, normalize_split
from tonewise.corpora.file_index import FileIndex
from tonewise.corpora.labels import is_standard_label, normalize_label
from tonewise.corpora.layout import Entry, ParsedCorpus
from tonewise.corpora.utterance import Skipped, Utterance

_LAYOUT_NAME = "class folders"  # A stable value in the output of `tonewise corpus --json`.
_NON_CLASS_PATTERN = re.compile(
    r"(actor|speaker|spk|subject|session|fold|part)[\W_]*\d+|(fe)?male|wav|mp3|audio", re.I
)


def parse_corpus(index: FileIndex) -> ParsedCorpus | None:
    parts_by_path = {path: path.parts[len(index.root.parts) : -1] for path in index.audio_files}
    non_split_names = {
        parts: [part for part in parts if not normalize_split(part)] for parts in set(parts_by_path.values())
    }
    depth_counts = Counter(
        len(non_split_names[parts]) for parts in parts_by_path.values() if non_split_names[parts]
    )
    depth = max(depth_counts, key=depth_counts.__getitem__, default=0)
    names_by_level = [
        {names[level] for names in non_split_names.values() if len(names) == depth} for level in range(depth)
    ]
    # A level with a single name is only a wrapper directory.
    varying_levels = [level for level, names in enumerate(names_by_level) if len(names) > 1]
    emotion_levels = [level for level in varying_levels if any(map(is_standard_label, names_by_level[level]))]
    if len(varying_levels) > 2 or len(emotion_levels or varying_levels) != 1:
        return None
    (class_level,) = emotion_levels or varying_levels
    if not emotion_levels and all(map(_NON_CLASS_PATTERN.fullmatch, names_by_level[class_level])):
        return None
    speaker_level = next((level for level in varying_levels if level != class_level), None)

    entries: list[Entry] = []
    for path, parts in parts_by_path.items():
        if len(names := non_split_names[parts]) == depth:
            speaker = None if speaker_level is None else names[speaker_level]
            entries.append(
                Utterance(path, normalize_label(names[class_level]), speaker, split=find_split(parts))
            )
        else:
            entries.append(Skipped(index.format_path(path), "not at the depth of the class directories"))
    notes = []
    if not emotion_levels:
        notes.append("directory names are treated as classes, although none is a standard emotion label")
    if speaker_level is not None:
        notes.append(
            f"directories such as {min(names_by_level[speaker_level])} are treated as speakers; "
            "write a manifest if they are not"
        )
    return ParsedCorpus(_LAYOUT_NAME, index.root.name, entries, notes, speakers_from_filenames=True)
