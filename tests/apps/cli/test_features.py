"""`tonewise features` and `extract`."""

import csv
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.runtime.features.signals import (
    generate_tone,
    synthesize_phrase,
)
from tonewise import InputError, UsageError, features
from tonewise.features import FEATURES, configure, extract


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("name", FEATURES)
def test_csv_and_npz_match_python_api(run, save, name):
    expected = extract(save("a.wav", synthesize_phrase()), name)
    result = run(f"features a.wav -f {name}")
    assert (result.status, result.stderr_lines) == (0, [])
    table = parse_csv(result.stdout)
    assert list(table[0]) == ["file", *(["time_s"] if name != "prosody" else []), *expected.columns]
    values = [[float(row[column]) for column in expected.columns] for row in table]
    np.testing.assert_allclose(np.ravel(values), expected.values.ravel(), rtol=1e-6)
    if expected.times_s is None:
        assert len(table) == 1
    else:
        assert [float(row["time_s"]) for row in table] == pytest.approx(expected.times_s)
        assert expected.times_s[-1] == pytest.approx(len(synthesize_phrase()) / 16000, abs=0.016)

    assert run(f"features a.wav -f {name} -o a.csv").status == 0
    assert Path("a.csv").read_text() == result.stdout
    assert run(f"features a.wav -f {name} -o a.npz").status == 0
    with np.load("a.npz") as arrays:
        assert np.array_equal(arrays["a"], expected.values)
        assert tuple(arrays["_columns"]) == expected.columns


def test_applies_and_stores_settings(run, save):
    path = save("a.wav", synthesize_phrase())
    run("features a.wav -f mel --set bands=20 --set hop_s=0.02 --trim --denoise --normalise -o a.npz")
    with np.load("a.npz") as arrays:
        settings = json.loads(arrays["_settings"].item())
        assert settings == {"feature": "mel", "bands": 20, "hop_s": 0.02, "window_s": 0.032} | dict.fromkeys(
            ["trim", "denoise", "normalise"], True
        )
        assert np.array_equal(arrays["a"], extract(path, **settings).values)


@pytest.mark.parametrize("output", ["out.csv", "out.npz"])
def test_continues_after_invalid_input(run, save, output):
    save("in/b/take.wav", generate_tone(200))
    save("in/c/take.wav", [0.0])
    Path("in/a.wav").write_text("not audio")
    result = run(f"features in missing.wav -f prosody -o {output}")
    assert result.status == 1
    assert [line.split(": ")[1] for line in result.stderr_lines] == ["in/a.wav", "missing.wav"]
    if output == "out.csv":
        assert [row["file"] for row in parse_csv(Path(output).read_text())] == [
            "in/b/take.wav",
            "in/c/take.wav",
        ]
    else:
        with np.load(output) as arrays:
            assert arrays.files[2:] == ["in/b/take", "in/c/take"]


def test_preserves_existing_output_if_all_inputs_fail(run):
    Path("out.csv").write_text("existing")
    assert run("features missing.wav -o out.csv").status == 1
    assert Path("out.csv").read_text() == "existing"


def test_file_names_are_escaped_and_unique(run, save):
    names = ['=1+1,"100%".wav', "_columns.wav", "Ärger.wav", os.fsdecode(b"\xff.wav")]
    for name in names:
        save(name)
    files = [row["file"] for row in parse_csv(run("features -f prosody", *names).stdout)]
    assert files[:3] == [f"'{names[0]}", *names[1:3]]
    run("features -f prosody -o out.npz", *names)
    with np.load("out.npz") as arrays:
        assert arrays["_columns"][0] == "f0_mean"
        assert [arrays[key].shape for key in set(arrays.files[2:])] == [(99,)] * 4


def test_reads_stdin(run, save, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(save("a.wav", generate_tone(200)).read_bytes()))
    )
    [row] = parse_csv(run("features - -f prosody").stdout)
    assert (row["file"], float(row["f0_mean"])) == ("-", pytest.approx(200, abs=0.5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-f chroma", "unknown feature 'chroma'"),
        ("--set bands", "KEY=VALUE"),
        ("--set hop_s=0,02", "KEY=VALUE"),
        ("--set name=1", "unknown setting 'name'"),
        ("-o a.wav", ".csv or .npz"),
        ("-o out/", "must be a file"),
        ("-o no/out.csv", "no directory"),
        ("take -o take", "also read"),
    ],
)
def test_rejects_invalid_options(run, save, options, message):
    save("a.wav")
    save("take")
    result = run(f"features a.wav {options}")
    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr_lines[0]


def test_extract_accepts_every_source_type(save):
    path = save("a.wav", synthesize_phrase())
    expected = extract(path, "mel").values
    stereo = np.stack([(synthesize_phrase() * 32767).astype(np.int16)] * 2, axis=1)
    assert np.array_equal(extract(path.read_bytes(), configure("mel")).values, expected)
    assert np.array_equal(extract(stereo, "mel", sample_rate=16000).values, expected)
    assert extract(generate_tone(100), "prosody", sample_rate=48000).values[0] == pytest.approx(300, abs=1)
    with pytest.raises(UsageError, match="sample_rate"):
        extract(stereo, "mel")
    with pytest.raises(UsageError, match="got a configured Mel"):
        extract(path, configure("mel"), bands=20)


def test_extract_does_not_normalize_by_default():
    assert np.array_equal(
        extract(generate_tone(200), "waveform", sample_rate=16000).values, generate_tone(200)
    )


def test_extract_rejects_recording_over_duration_limit(save, monkeypatch):
    monkeypatch.setattr(features, "MAX_DURATION_HOURS", 1 / 3600)
    with pytest.raises(InputError, match=r"a\.wav: longer than"):
        extract(save("a.wav", generate_tone(200, 3)), "mfcc")
