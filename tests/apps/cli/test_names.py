"""File, speaker and class names: any script, NFC or NFD, and duplicates."""

import json
import unicodedata
from functools import partial
from pathlib import Path

import pytest

from tonewise.runtime.formats.rendering import FORMAT_NAMES
from tonewise.runtime.inference.summary import resolve_sort_emotion
from tonewise.runtime.utils.text import parse_labels

to_nfc, to_nfd = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
NAME = "Zoë 통화"
SRT = "1\n00:00:00,000 --> 00:00:03,000\n[{}]: Hello\n"


@pytest.mark.parametrize(
    ("normalize_audio_name", "normalize_turns_name"), [(to_nfc, to_nfd), (to_nfd, to_nfc)]
)
def test_matches_names_across_unicode_forms(
    run, save, angry_clip, neutral_clip, normalize_audio_name, normalize_turns_name
):
    name, turns_name = normalize_audio_name(NAME), normalize_turns_name(NAME)
    files = [
        f"{name}/{month}/{name}.wav" for month in (normalize_audio_name("Mär"), normalize_audio_name("Déc"))
    ]
    for file, speaker in zip(files, (name, turns_name), strict=True):
        save(file, angry_clip)
        (turns_path := Path(normalize_turns_name(f"turns {file}")).with_suffix(".srt")).parent.mkdir(
            parents=True
        )
        turns_path.write_text(SRT.format(speaker), "utf-8")
    save(f"{name}.wav", [*neutral_clip, *neutral_clip])
    options = ["--segments", f"turns {turns_name}", "--baseline", f"{turns_name}={name}.wav"]
    assert run("analyze --format jsonl", name, *options, "-o", f"out {name}/") == (0, "", [])
    for file in files:
        span = json.loads(Path(f"out {file}").with_suffix(".jsonl").read_text())
        assert (span["file"], span["speaker"], span["text"]) == (file, to_nfc(NAME), "Hello")


def test_labels_accept_nfd():
    labels = [to_nfc("fröhlich"), "müde"]
    assert parse_labels(to_nfd(", ".join(labels))) == labels
    assert resolve_sort_emotion(to_nfd("müde"), labels) == "müde"


@pytest.mark.parametrize("name", FORMAT_NAMES)
def test_inputs_with_same_stem_stay_distinct(run, save, angry_clip, neutral_clip, name):
    save("in/Mär/é.wav", angry_clip), save("in/Déc/é.wav", neutral_clip)
    command = f"analyze --format {name} --whole"
    assert run(f"{command} in -o out/").status == 0
    outputs = {path.parent.name: path.read_text("utf-8") for path in Path("out").glob("*/é.*")}
    assert outputs.keys() == {"Mär", "Déc"}
    assert outputs["Mär"] != outputs["Déc"]
    combined_result = run(f"{command} in")
    if name in ("textgrid", "vtt", "audacity"):
        assert (combined_result.status, "angry" in outputs["Mär"], "angry" in outputs["Déc"]) == (
            2,
            True,
            False,
        )
    else:
        for path in ("Mär/é", "Déc/é"):
            assert (json.dumps(path)[1:-1] if "json" in name else path) in combined_result.stdout
