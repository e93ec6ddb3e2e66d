import csv
from datetime import time, timedelta

import pytest

from tests.corpora.helpers import get_fields
from tonewise.corpora import read_corpus
from tonewise.runtime.errors import InputError

HEADER = ["Path", "Emotion", "Speaker", "Start", "End"]


def save_workbook(path, merged_range=None, **rows_by_sheet):
    workbook = pytest.importorskip("openpyxl").Workbook()  # Its first sheet stays empty.
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        if merged_range:
            sheet.merge_cells(merged_range)
    workbook.save(path)
    return path


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_sample_manifest_has_accented_speakers(data, tmp_path, encoding):
    path = data.parent / "cases" / "corpora" / f"manifest_{encoding}.csv"
    header, *rows = csv.reader(path.read_text(encoding=encoding).splitlines())
    rows = [[str(path.parent / row[0]), *row[1:]] for row in rows]
    for manifest_path in (path, save_workbook(tmp_path / "manifest.xlsx", clips=[header, *rows])):
        assert get_fields(read_corpus(manifest_path), "speaker", "emotion") == [
            ("José", "neutral"),
            ("Zoë", "angry"),
        ]


@pytest.mark.parametrize("file_name", ["manifest.xlsx", "Labels.XLSX"])
def test_reads_typed_cells_from_matching_sheet(make_corpus, file_name):
    root = make_corpus("a.wav", "b.wav")
    rows = [["My clips"], [], [None, *HEADER], [None, "a.wav", "sad", 3, 1.5, time(0, 0, 3)], []]
    rows.append([None, "b.wav", "angry", "007", timedelta(seconds=61.5), None])
    save_workbook(root / file_name, notes=[["Path", "is relative"]], hidden=[HEADER], clips=rows)
    corpus = read_corpus(root)
    assert get_fields(corpus, "emotion", "speaker", "start", "end") == [
        ("sad", "3", 1.5, 3),
        ("angry", "007", 61.5, None),
    ]
    assert corpus.skipped == []


@pytest.mark.parametrize("stem", ["manifest", "labels"])
def test_csv_export_has_priority(make_corpus, stem):
    root = make_corpus("a.wav", files={f"{stem}.csv": "path,emotion\na.wav,sad\n"})
    save_workbook(root / f"{stem}.xlsx", clips=[HEADER, ["a.wav", "angry"]])
    assert [utterance.emotion for utterance in read_corpus(root).utterances] == ["sad"]


def test_rejects_several_clip_sheets(make_corpus):
    root = make_corpus("a.wav", "b.wav")
    save_workbook(
        root / "manifest.xlsx", train=[HEADER, ["a.wav", "sad"]], test=[HEADER[:2], ["b.wav", "sad"]]
    )
    with pytest.raises(InputError, match="the sheets train, test all list clips"):
        read_corpus(root)


def test_rejects_empty_workbook(tmp_path):
    with pytest.raises(InputError, match="it is empty"):
        read_corpus(save_workbook(tmp_path / "manifest.xlsx"))


def test_merged_cell_applies_to_each_row(make_corpus):
    rows = [HEADER, ["a.wav", "sad", "ann"], ["b.wav", "angry"]]
    path = save_workbook(make_corpus("a.wav", "b.wav") / "manifest.xlsx", "C2:C3", clips=rows)
    assert [utterance.speaker for utterance in read_corpus(path).utterances] == ["ann", "ann"]
