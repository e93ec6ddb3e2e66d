import numpy as np
import pytest

from tests.support.audio import SAMPLE_RATE, make_silence
from tonewise import Recognizer
from tonewise.runtime.inference.affect import estimate_affect


@pytest.fixture(scope="module")
def clip_paths(data):
    return {code: data / f"emodb/wav/03a04{code}.flac" for code in ("Wc", "Fd", "Ta", "Nc")}


def test_label_subset_does_not_create_certainty(recognizer, clip_paths):
    angry_span = recognizer.among(["angry", "sad"]).classify(clip_paths["Wc"])
    assert (angry_span.emotion, angry_span.uncertain) == ("angry", False)
    excluded_span = recognizer.among(["sad"]).classify(clip_paths["Wc"])
    assert (excluded_span.confidence, excluded_span.uncertain) == (1, True)


def test_arousal_and_valence_order_the_classes(recognizer, clip_paths):
    angry, happy, sad, neutral = map(recognizer.classify, clip_paths.values())
    assert 1 >= angry.arousal > neutral.arousal > sad.arousal >= -1
    assert happy.valence > angry.valence


def test_silence_has_no_arousal_or_valence(recognizer):
    span = recognizer.classify(make_silence(1), sample_rate=SAMPLE_RATE)
    assert (span.arousal, span.valence) == (None, None)


def test_unknown_class_gives_no_arousal_or_valence():
    assert estimate_affect(np.array([0.5, 0.5]), ["angry", "sad"]) == pytest.approx([0.1, -0.65])
    assert estimate_affect(np.array([0.5, 0.5]), ["angry", "frustrated"]).size == 0


def test_model_name_selects_packaged_model(recognizer):
    assert Recognizer("default").card == recognizer.card
