"""SigWavNet: Learning Multiresolution Signal Wavelet Network for Speech Emotion Recognition.

docs/papers/sigwavnet.md lists the deviations from the paper.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from tonewise.runtime.audio.waveform import SAMPLE_RATE
from tonewise.runtime.errors import UsageError
from tonewise.runtime.features import Waveform
from tonewise.runtime.features.mel import build_dct_matrix
from tonewise.training.front_end import Input
from tonewise.training.network import Batch, Network, Standardise, split_parameter_groups
from tonewise.training.recipe import Recipe
from tonewise.training.recipes.common import BASE_PAPER_PRESET, PaperSettings, pool_average, select_inputs
from tonewise.training.recipes.prosody_injection import ProsodyInjection
from tonewise.training.recipes.wavelets import (
    KernelMode,
    Laht,
    WaveletCascade,
    apply_filters,
    design_band_pass_filters,
)
from tonewise.training.settings import Settings

CONVOLUTION_STRIDE = 4
CEPSTRAL_DIM = 20  # Input channels of the shared encoder.
ENVELOPE_POOL_SIZE = 8  # Envelope steps per GRU step of the shared encoder.
NormFactory = Callable[[int], nn.Module]


@dataclass(frozen=True, kw_only=True)
class SigWavSettings(PaperSettings):
    levels: Annotated[int, Field(ge=1, le=12)] = 6
    kernels: KernelMode = "free"
    laht: bool = True
    threshold: NonNegativeFloat = 0.02  # Initial LAHT threshold, in standard deviations of the waveform.
    sharpness: PositiveFloat = 10
    joined: bool = True  # One shared encoder for all band envelopes. The paper has one encoder per band.
    centred: bool = True  # With `joined`, subtract each envelope's mean, which is speaker dependent.
    dilations: tuple[PositiveInt, ...] = ()  # Each adds a dilated convolution to the shared encoder.
    filters: PositiveInt = 6  # Output channels of each band's first convolution.
    channels: PositiveInt = 64  # Channels of an encoder.
    gru_layers: NonNegativeInt = 1
    gru_width: PositiveInt = 32
    gru_skip: bool = False  # Residual connection around the Bi-GRU.
    filter_rate: PositiveFloat = 3e-4  # Learning rate of the wavelets, thresholds and band-pass filters.
    gamma: NonNegativeFloat = 2  # Focusing parameter of the focal loss.

    epochs: PositiveInt = 40
    copies: Annotated[int, Field(ge=0, le=100)] = 4
    batch_size: Annotated[int, Field(ge=2)] = 24
    weight_decay: NonNegativeFloat = 0.2
    learning_rate: PositiveFloat = 6e-3
    crop_s: NonNegativeFloat = 2


PAPER_PRESET = BASE_PAPER_PRESET | {
    "levels": 7,
    "threshold": 0.5,
    "joined": False,
    "filters": 128,
    "channels": 256,
    "gru_layers": 3,
    "gru_width": 64,
    "dropout": 0,
    "balance": "weights",
    "learning_rate": 1e-5,
    "filter_rate": 1e-5,
    "weight_decay": 1e-5,
    "schedule": "step",
    "decay_epochs": 20,
    "batch_size": 8,
    "epochs": 60,
}


def build_inputs(settings: SigWavSettings) -> list[Input]:
    step_s = CONVOLUTION_STRIDE**2 * 2**settings.levels / SAMPLE_RATE
    if not settings.joined and settings.min_window_s <= step_s:  # Instance norm needs at least two steps.
        raise UsageError(
            f"levels={settings.levels} with joined=false requires min_window_s above {step_s:g}, "
            f"got {settings.min_window_s:g}"
        )
    if settings.gru_skip and settings.channels != 2 * settings.gru_width:
        raise UsageError(
            f"gru_skip=true requires channels={2 * settings.gru_width} (twice gru_width), "
            f"got {settings.channels}"
        )
    return select_inputs(settings, Waveform())


class SpatialAttention(nn.Module):
    """Adds an attention-weighted sum over time to every step."""

    def __init__(self, channels: int, make_norm: NormFactory) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv1d(channels, channels, 7, padding=3), make_norm(channels), nn.LeakyReLU()
        )
        self.scorer = nn.Conv1d(channels, 1, 1, bias=False)
        nn.init.zeros_(self.scorer.weight)

    def forward(self, sequence: Tensor) -> Tensor:
        weights: Tensor = self.scorer(self.block(sequence) + sequence).softmax(2)
        return sequence + (weights * sequence).sum(2, keepdim=True)


class SequenceEncoder(nn.Module):
    """Spatial attention, Bi-GRU and temporal attention: (batch, channels, steps) to (batch, output_dim)."""

    def __init__(self, settings: SigWavSettings, make_norm: NormFactory) -> None:
        super().__init__()
        self.spatial_attention = SpatialAttention(settings.channels, make_norm)
        self.use_mean_query, self.use_gru_residual = settings.joined, settings.gru_skip
        self.gru, self.output_dim = None, settings.channels
        if settings.gru_layers:
            self.gru = nn.GRU(
                settings.channels,
                settings.gru_width,
                settings.gru_layers,
                batch_first=True,
                bidirectional=True,
            )
            self.output_dim = 2 * settings.gru_width
        self.query_projection = nn.Linear(self.output_dim, self.output_dim, bias=False)
        self.output_projection = nn.Linear(2 * self.output_dim, self.output_dim, bias=False)

    def forward(self, sequence: Tensor) -> Tensor:
        sequence = self.spatial_attention(sequence).transpose(1, 2)
        if self.gru:
            sequence = self.gru(sequence)[0] + (sequence if self.use_gru_residual else 0)
        # The shared encoder trains on crops, whose last step, unlike a full clip's, is not silence.
        query = sequence.mean(1) if self.use_mean_query else sequence[:, -1]
        weights = (sequence * self.query_projection(query)[:, None]).sum(2, keepdim=True).softmax(1)
        return torch.tanh(self.output_projection(torch.cat([(weights * sequence).sum(1), query], 1)))


class PerBandHead(nn.Module):
    """The paper's head: one encoder per band, then a convolution with one output channel per class."""

    def __init__(self, settings: SigWavSettings, band_count: int, class_count: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            nn.Sequential(
                nn.Conv1d(1, settings.filters, 7, CONVOLUTION_STRIDE, padding=9, dilation=3),
                nn.InstanceNorm1d(settings.filters),
                nn.LeakyReLU(),
                nn.Conv1d(settings.filters, settings.channels, 5, CONVOLUTION_STRIDE, padding=4, dilation=2),
                nn.InstanceNorm1d(settings.channels),
                nn.LeakyReLU(),
                SequenceEncoder(settings, nn.InstanceNorm1d),
            )
            for _ in range(band_count)
        )
        self.band_weights = nn.Parameter(torch.ones(band_count, 1))
        self.classifier = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Conv1d(band_count, class_count, 5, padding=2),
            nn.InstanceNorm1d(class_count, affine=True),  # Without `affine`, no logit could exceed 0.5.
            nn.LeakyReLU(),
        )

    def forward(self, bands: list[Tensor]) -> tuple[Tensor, Tensor]:
        band_embeddings = torch.stack(
            [encoder(band[:, None]) for encoder, band in zip(self.encoders, bands, strict=True)], 1
        )
        band_embeddings = band_embeddings * self.band_weights
        return self.classifier(band_embeddings).mean(2), band_embeddings.flatten(1)


class SharedHead(nn.Module):
    """A head for small corpora and CPUs: one encoder for all bands' log envelopes, at a common rate."""

    def __init__(self, settings: SigWavSettings, band_count: int, class_count: int) -> None:
        super().__init__()
        self.subtract_mean = settings.centred
        self.filters = nn.Parameter(design_band_pass_filters(settings.filters, 16).repeat(band_count, 1, 1))
        self.pool_sizes = [2 ** max(1, band_count - 1 - band_index) for band_index in range(band_count)]
        self.band_weights = nn.Parameter(torch.ones(band_count))
        # Adjacent envelopes are correlated. As in MFCC, a DCT decorrelates them.
        self.dct_matrix = nn.Buffer(
            torch.tensor(build_dct_matrix(band_count * settings.filters, CEPSTRAL_DIM), dtype=torch.float32)
        )
        self.convolutions = nn.Sequential(
            nn.BatchNorm1d(CEPSTRAL_DIM, affine=False),
            nn.Conv1d(CEPSTRAL_DIM, settings.channels, 2, padding=1),
            nn.BatchNorm1d(settings.channels),
            nn.LeakyReLU(),
        )
        for dilation in settings.dilations:
            dilated = nn.Conv1d(settings.channels, settings.channels, 3, padding=dilation, dilation=dilation)
            self.convolutions.extend([dilated, nn.BatchNorm1d(settings.channels), nn.LeakyReLU()])
        self.encoder = SequenceEncoder(settings, nn.BatchNorm1d)
        embedding_dim = self.encoder.output_dim
        self.classifier = nn.Sequential(
            nn.BatchNorm1d(embedding_dim), nn.Dropout(settings.dropout), nn.Linear(embedding_dim, class_count)
        )

    def forward(self, bands: list[Tensor]) -> tuple[Tensor, Tensor]:
        powers = [
            pool_average(apply_filters(band, filters, CONVOLUTION_STRIDE).square(), pool_size)
            for band, filters, pool_size in zip(bands, self.filters.unbind(), self.pool_sizes, strict=True)
        ]
        # Padding can make the lower bands one step longer.
        envelopes = (torch.cat([power[..., : powers[0].shape[2]] for power in powers], 1) + 1e-6).log()
        if self.subtract_mean:
            envelopes = envelopes - envelopes.mean(2, keepdim=True)
        weights = self.band_weights[:, None].expand(-1, self.filters.shape[1]).flatten()
        sequence = self.convolutions(self.dct_matrix.transpose(0, 1) * weights @ envelopes)
        embedding = self.encoder(pool_average(sequence, ENVELOPE_POOL_SIZE))
        return self.classifier(embedding), embedding


def compute_focal_loss(logits: Tensor, batch: Batch, *, gamma: float, label_smoothing: float = 0) -> Tensor:
    losses = nn.functional.cross_entropy(
        logits.float(), batch.classes, reduction="none", label_smoothing=label_smoothing
    )
    target_probabilities = logits.float().softmax(1).gather(1, batch.classes[:, None])[:, 0]
    return ((1 - target_probabilities).clamp(min=1e-6) ** gamma * losses * batch.weights).mean()


class SigWavNet(Network):
    def __init__(self, settings: SigWavSettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        self.gamma = settings.gamma
        self.normalizer = Standardise(1)
        self.cascade = WaveletCascade(settings.levels, settings.kernels)
        self.thresholds = nn.ModuleList(
            Laht(settings.threshold, settings.sharpness)
            for _ in range(settings.levels if settings.laht else 0)
        )
        self.head = (SharedHead if settings.joined else PerBandHead)(
            settings, settings.levels + 1, class_count
        )
        self.injection = ProsodyInjection(input_dims, class_count)

    def forward(self, waveform: Tensor, prosody: Tensor | None = None) -> tuple[Tensor, Tensor]:
        bands = self.cascade(self.normalizer(waveform))
        for level, threshold in enumerate(self.thresholds):
            bands[level] = threshold(bands[level])
        logits, embedding = self.head(bands)
        return self.injection.forward(logits, embedding, prosody)

    def loss(self, batch: Batch, settings: Settings) -> tuple[Tensor, Tensor]:
        logits, _ = self(**batch.inputs)
        loss = compute_focal_loss(logits, batch, gamma=self.gamma, label_smoothing=settings.label_smoothing)
        return loss, logits

    def parameter_groups(self, settings: Any) -> list[dict[str, Any]]:
        """Small errors in the taps degrade a filter's selectivity, so filters get a lower learning rate."""
        filter_parameters = [*self.cascade.parameters(), *self.thresholds.parameters()]
        if isinstance(self.head, SharedHead):
            filter_parameters.append(self.head.filters)
        return split_parameter_groups(self, filter_parameters, settings.filter_rate)

    def get_reported_weights(self) -> dict[str, Any]:
        layers = [module for module in self.thresholds if isinstance(module, Laht)]
        return {
            "filters": self.cascade.stack_filters().tolist(),
            "thresholds": [layer.thresholds.tolist() for layer in layers],
            "sharpness": [layer.sharpness.tolist() for layer in layers],
        }


RECIPE = Recipe(
    name="sigwavnet",
    settings=SigWavSettings(),
    inputs=build_inputs,
    network=SigWavNet,
    presets={"paper": PAPER_PRESET},
)
