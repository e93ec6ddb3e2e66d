import pytest

from tests.corpora.helpers import get_fields, has_note
from tonewise.corpora import read_corpus
from tonewise.corpora.labels import normalize_label
from tonewise.runtime.errors import UsageError


def test_normalizes_aliases_and_keeps_custom_labels():
    assert {normalize_label(label) for label in ("anger", "ang", " Angry ", "ANG")} == {"angry"}
    assert normalize_label("Pleasant surprise") == "surprised"
    assert [normalize_label(label) for label in ("Very Tired", "A", "怒り")] == ["Very Tired", "A", "怒り"]


@pytest.fixture
def root(make_corpus):
    return make_corpus("calm/a.wav", "happy/a.wav", "neutral/a.wav", "sad/a.wav")


def test_merges_before_dropping(root):
    corpus = read_corpus(root, merge={"Calm": "neu", "sadness": "low"}, drop=["low"])
    assert get_fields(corpus, "emotion") == [("neutral",), ("happy",), ("neutral",)]
    assert has_note(corpus, "calm is merged into neutral") and has_note(corpus, "low is dropped")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"merge": {"clam": "neutral"}}, "did you mean 'calm'"),
        ({"drop": ["hapy"]}, "did you mean 'happy'"),
        ({"merge": {"calm": "neutral", "neutral": "sad"}}, "neutral is itself merged"),
        ({"merge": {"calm": "neutral"}, "drop": ["calm"]}, "both merged and dropped"),
        ({"drop": ["calm", "happy", "neutral", "sad"]}, "every class"),
        ({"subset": "song"}, "it has no subsets"),
    ],
)
def test_rejects_invalid_options(root, options, message):
    with pytest.raises(UsageError, match=message):
        read_corpus(root, **options)


@pytest.mark.parametrize(
    ("labels", "note"), [("01", "classes are numbers"), ("xX", "X and x are two classes")]
)
def test_warns_about_numeric_and_near_duplicate_labels(make_corpus, labels, note):
    rows = f"path,label\na.wav,{labels[0]}\nb.wav,{labels[1]}\n"
    assert has_note(read_corpus(make_corpus("a.wav", "b.wav", files={"m.csv": rows})), note)
