from html.parser import HTMLParser
from urllib.parse import unquote
from xml.etree import ElementTree

import matplotlib
import pytest

from tests.evaluation.samples import make_prediction, make_run
from tonewise.corpora import Skipped
from tonewise.evaluation.report import write_report

SPECIAL_LABELS = ["<script>x</script>", r"$\frac$ & $y$", "_怒り"]

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


class ParsedReport(HTMLParser):
    def __init__(self, run, directory):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], []
        write_report(run, directory / "report.html")
        self.feed((directory / "report.html").read_text(encoding="utf-8"))
        svg_documents = (unquote(link.partition(",")[2]) for link in self.links if link.startswith("data:"))
        self.charts = ["".join(ElementTree.fromstring(svg).itertext()) for svg in svg_documents]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_report_is_self_contained_warns_and_escapes_labels(tmp_path):
    epochs = [
        {"epoch": epoch, "train_loss": 1 / epoch, "train_ua": 0.9, "validation_loss": None}
        for epoch in (1, 2, 3)
    ]
    run = make_run(
        labels=SPECIAL_LABELS,
        corpus="<img src=x>",
        speaker_independent=False,
        curves={"1": epochs},
        skipped=[Skipped("<iframe>\udcff.wav", "empty")],
    )
    with matplotlib.rc_context({"text.usetex": True}):
        page = ParsedReport(run, tmp_path)
    assert not page.tags & {"script", "img", "iframe", "link"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert {*SPECIAL_LABELS, f"{100 * run.ua:.1f}", "default on <img src=x>", "empty"} <= set(page.texts)
    assert len(page.charts) == 6
    assert all("Not speaker independent" in chart for chart in page.charts)
    assert all(label in chart for label in SPECIAL_LABELS for chart in page.charts[:2])


def test_single_silent_clip_report_omits_empty_sections(tmp_path):
    page = ParsedReport(make_run(predictions=[make_prediction("sad", None)]), tmp_path)
    assert len(page.charts) == 3
    assert "no speech" in page.charts[0]
    assert not {"Speakers", "Folds", "Training", "Not speaker independent."} & set(page.texts)
