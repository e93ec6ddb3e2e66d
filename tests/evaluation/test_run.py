import csv
import json
from dataclasses import replace

import pytest

from tests.evaluation.samples import make_run
from tonewise import InputError
from tonewise.corpora import Skipped
from tonewise.evaluation.run import Run


def test_saves_strict_json_and_round_trips(tmp_path):
    path = tmp_path / "run.json"
    run = make_run(settings={"layers": 4}, skipped=[Skipped("ü.wav", "empty")], notes=["A note."])
    run.save(path)
    assert Run.load(path) == run
    replace(run, curves={"1": [{"epoch": 1, "train_loss": float("nan")}]}).save(path)
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert record["curves"]["1"][0]["train_loss"] is None
    assert (record["ua"], record["wa"], record["labels"]) == (run.ua, run.wa, run.labels)
    assert sum(map(sum, record["confusion"])) == len(run.predictions)
    assert record["speaker_independent"] is True


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[:500], "truncated"),
        (lambda text: "[1]", "not a saved run"),
        (lambda text: '{"ua": 0.9}', "not a saved run"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade Tonewise"),
        (lambda text: text.replace('"truth": "sad"', '"truth": "other"'), "corrupt run file"),
        (lambda text: text.replace('"predictions"', '"guesses"'), "corrupt run file"),
    ],
)
def test_load_rejects_invalid_file(tmp_path, corrupt, message):
    path = tmp_path / "run.json"
    make_run().save(path)
    path.write_text(corrupt(path.read_text()))
    with pytest.raises(InputError, match=rf"run\.json: .*{message}"):
        Run.load(path)


def test_empty_run_error_names_skip_reason():
    with pytest.raises(InputError, match=r"no clip could be scored \(a\.wav: empty\)"):
        make_run(predictions=[], skipped=[Skipped("a.wav", "empty")])


def test_predictions_csv_escapes_spreadsheet_formulas(tmp_path):
    run = make_run(1, labels=["=1+1", "怒り"], root="@here")
    run.predictions[1] = replace(run.predictions[1], probabilities={})
    run.save_predictions(tmp_path / "clips.csv")
    with (tmp_path / "clips.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (tmp_path / "clips.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")
    assert len(rows) == len(run.predictions)
    assert (rows[0]["file"], rows[0]["truth"], rows[0]["predicted"]) == ("'@here/0/0-0.wav", "'=1+1", "'=1+1")
    assert float(rows[0]["p_怒り"]) == run.predictions[0].probabilities["怒り"]
    assert rows[1]["predicted"] == rows[1]["p_怒り"] == ""
