import json
import sys

import pytest

from tonewise.apps.cli import main
from tonewise.apps.cli.corpus_options import load_corpus

MISSING_FILES = [f"missing{number}.wav" for number in range(5)]


@pytest.fixture
def root(make_corpus):
    rows = "path,emotion,speaker,split\na.wav,[red]x\x1b[2J,1,train\nb.wav,sad,1,test\nc.wav,calm,2,test\n"
    return make_corpus(
        "a.wav",
        "b.wav",
        "c.wav",
        files={"manifest.csv": rows + "".join(f"{name},sad\n" for name in MISSING_FILES)},
    )


@pytest.fixture
def run_corpus(monkeypatch, capsys):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["tonewise", "corpus", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


def test_summary_lists_skipped_files_and_escapes_labels(root, run_corpus):
    exit_status, stdout, _ = run_corpus(root)
    assert exit_status == 0
    assert all(
        substring in stdout
        for substring in [*MISSING_FILES, "no such file", "[red]x", "not speaker independent"]
    )
    assert "\x1b[2J" not in stdout


def test_json_summary(root, run_corpus):
    summary = json.loads(run_corpus(root, "--json", "--merge", "calm=sad", "--subset", "test")[1])
    assert (summary["clips"], summary["classes"], summary["speakers"]) == (2, {"sad": 2}, {"1": 1, "2": 1})
    assert json.loads(run_corpus(root, "--json")[1])["skipped"] == [
        {"item": name, "reason": "no such file"} for name in MISSING_FILES
    ]


def test_exit_statuses(root, run_corpus):
    assert run_corpus(root, "--merge", "calm") == (
        2,
        "",
        "tonewise: --merge calm: expected FROM=TO, such as --merge calm=neutral\n",
    )
    assert run_corpus(root / "absent")[0] == 1


def test_load_corpus_prints_truncated_warnings(root, capsys):
    assert len(load_corpus(root, None, ["calm"], None).utterances) == 2
    stdout, stderr = capsys.readouterr()
    assert stdout == "" and MISSING_FILES[-1] not in stderr
    assert all(
        substring in stderr for substring in [MISSING_FILES[0], "5 items are skipped", "calm is dropped"]
    )
