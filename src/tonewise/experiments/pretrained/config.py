"""The training data and hyperparameters of a packaged model."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from tonewise.training.adaptation.speaker_normalization import NormalizerConfig
from tonewise.training.front_end import Encoder
from tonewise.training.settings import AugmentationName


@dataclass(frozen=True)
class TrainingCorpus:
    credit: str
    licence: str
    weight: float  # Relative to the other corpora with the same `is_neutral_only`.
    is_neutral_only: bool = False  # Unlabeled speech that is assumed to be neutral.
    use_predefined_split: bool = False  # Only valid if that split is speaker-disjoint.


@dataclass(frozen=True, kw_only=True)
class BuildConfig:
    """Corpora are named by their subdirectory of the data directory that docs/model-card.md describes."""

    name: str
    labels: tuple[str, ...]
    corpora: Mapping[str, TrainingCorpus]
    encoder: Encoder
    min_window_s: float = 0.2
    max_window_s: float = 6.0
    channel_corpus: str  # Every clip gets a variant with this telephone corpus's channel.
    augmentations: tuple[tuple[AugmentationName, ...], ...]  # One further variant per entry.
    seed: int = 0
    component_count: int = 1024
    neutral_fraction: float = 0.2  # Of the training weight, for the neutral-only corpora together.
    non_speech_fraction: float = 0.02
    classifier_penalty: float = 0.05  # The penalties are L2 coefficients.
    contrast_penalty: float = 3.0
    contrast_invariance: float = 0.1  # The weight of a shift by augmentation, relative to a clip's error.
    affect_penalty: float = 10.0
    # The `neutral` bias is the lowest that reaches both recalls on the neutral-only corpora.
    neutral_recall: float = 0.87  # On each one's validation speakers.
    unseen_neutral_recall: float = 0.55  # On average, with a classifier that lacks the corpus.
    neutral_speaker_weight: float = 3.0  # Multiplies those corpora's weights in simulated conversations.
    normalizer: NormalizerConfig = field(default_factory=NormalizerConfig)
    licence: str
    notes: tuple[str, ...]

    def to_settings(self) -> dict[str, Any]:
        """Return the hyperparameters that the card has no other field for."""
        card_fields = {"name", "labels", "corpora", "min_window_s", "max_window_s", "licence", "notes"}
        settings = {name: value for name, value in asdict(self).items() if name not in card_fields}
        return settings | {"corpus_weights": {name: corpus.weight for name, corpus in self.corpora.items()}}


_UNVERIFIED = " (from secondary sources; not verified in the publisher's terms)"
_VOICE: tuple[AugmentationName, ...] = ("speed", "throat", "crop", "microphone")

DEFAULT_CONFIG = BuildConfig(
    name="default",
    labels=("angry", "disgusted", "fearful", "happy", "neutral", "sad", "surprised"),
    # An acted corpus's weight is roughly the square root of its speaker count.
    corpora={
        "cremad": TrainingCorpus(
            "CREMA-D: Cao, Cooper, Keutmann, Gur, Nenkova, Verma (2014), and its crowd raters",
            "ODbL 1.0, contents DbCL 1.0",
            weight=7.5,
            use_predefined_split=True,
        ),
        "emodb": TrainingCorpus(
            "Berlin EmoDB: Burkhardt, Paeschke, Rolfes, Sendlmeier, Weiss (2005)", "CC BY 4.0", weight=3
        ),
        "banglaser": TrainingCorpus("BanglaSER: Das et al. (2022)", "CC BY 4.0" + _UNVERIFIED, weight=4),
        # RESD's speaker column identifies dialogues, and its predefined splits have dialogues in common.
        "resd": TrainingCorpus("RESD: Aniemore", "MIT" + _UNVERIFIED, weight=3),
        "jl": TrainingCorpus("JL corpus: James, Tian, Watson (2018)", "CC0" + _UNVERIFIED, weight=1),
        # These two have a single sentence and single words, so their weights are halved.
        "indowave": TrainingCorpus(
            "IndoWaveSentiment: Bustamin, Rizky, Warni, Areni (2024)", "CC BY 4.0" + _UNVERIFIED, weight=1.5
        ),
        "gdansk": TrainingCorpus(
            "Miesikowska and Swisulski (2020), Gdansk University of Technology",
            "CC BY" + _UNVERIFIED,
            weight=1,
        ),
        "everyday": TrainingCorpus(
            "Mozilla Common Voice 6.1, assumed neutral",
            "CC0" + _UNVERIFIED,
            weight=1,
            is_neutral_only=True,
            use_predefined_split=True,
        ),
        "calls": TrainingCorpus(
            "HarperValleyBank: Wu, Nafziger, Scodary, Maas (2020), assumed neutral",
            "CC BY 4.0",
            weight=2,
            is_neutral_only=True,
            use_predefined_split=True,
        ),
        "learners": TrainingCorpus(
            "speechocean762: Zhang et al. (2021), assumed neutral",
            "Commercial use allowed by its README",
            weight=1,
            is_neutral_only=True,
            use_predefined_split=True,
        ),
    },
    encoder=Encoder(size="base", layers=3, halve_after=1, last_ffn_output=False),
    channel_corpus="calls",
    augmentations=(
        _VOICE,
        (*_VOICE, "reverse", "room", "hall", "noise", "telephone"),
        ("room", "hall", "noise"),
    ),
    licence="MIT. The encoder is OpenAI's whisper-base, also MIT.",
    notes=(
        "It classifies vocal expression, not what a person feels. Its emotional training speech is acted.",
        "The EU AI Act bans inferring emotions at work and in education, save for medical or safety reasons.",
        "Mild emotion in an isolated clip is often classified as neutral. "
        "Pass the full recording, or a speaker baseline.",
        "Arousal and valence are derived from classes, intensity labels and listeners' votes, not ratings.",
        "Augmented with ESC-10 (Piczak, 2015; CC BY 3.0) and Conner's impulse responses (MIT).",
    ),
)
