import numpy as np
import pytest
from scipy import special

from tonewise.runtime.inference.speaker_normalization import SpeakerNormalizer
from tonewise.runtime.models.card import NormalizerWeights
from tonewise.runtime.models.model import ModelOutput
from tonewise.training.adaptation.speaker_normalization import (
    NormalizerConfig,
    SpeakerOutputs,
    fit_normalizer,
    simulate_examples,
)

NEUTRAL = 0


def make_speaker(rng, classes):
    """The speaker's offset is as large as the difference between classes."""
    logits = 2 * np.eye(3)[classes] + rng.normal(0, 1.5, 3) + rng.normal(0, 0.4, (len(classes), 3))
    return SpeakerOutputs(logits, logits / 4, np.array(classes), 1.0)


def list_outputs(speaker):
    rows = zip(special.softmax(speaker.logits, 1), speaker.contrast, strict=True)
    return [ModelOutput(probabilities, np.zeros(1), 2.0, contrast) for probabilities, contrast in rows]


@pytest.fixture(scope="module")
def weights():
    rng, config = np.random.default_rng(0), NormalizerConfig(conversation_count=400, hidden_dim=8)
    speakers = [make_speaker(rng, [0, 1, 2] * 6) for _ in range(60)]
    fitted = fit_normalizer(simulate_examples(speakers, NEUTRAL, config, rng), config)
    return NormalizerWeights.from_dict(fitted.to_dict(), class_count=3)


@pytest.mark.parametrize("is_enrolled", [False, True])
def test_removes_offset_of_unseen_speakers(weights, is_enrolled):
    rng, classes, accuracies = np.random.default_rng(1), [0, 0, 0, 0, 0, 1, 0, 2], []
    for _ in range(100):
        outputs = list_outputs(make_speaker(rng, classes))
        normalizer = SpeakerNormalizer(weights, outputs[0] + outputs[1] if is_enrolled else None)
        normalized = [normalizer.normalize_output(output) for output in outputs]
        predictions = [[output.probabilities.argmax() for output in row] for row in (outputs, normalized)]
        accuracies.append((np.array(predictions) == classes)[:, -3:].mean(1))
    unnormalized_accuracy, normalized_accuracy = np.mean(accuracies, 0)
    assert normalized_accuracy > unnormalized_accuracy + 0.15


def test_rejects_weights_for_other_class_count(weights):
    with pytest.raises(ValueError, match=r"normalizer\.hidden must be finite with shape \(15, 8\)"):
        NormalizerWeights.from_dict(weights.to_dict(), class_count=4)
