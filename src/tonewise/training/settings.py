"""The hyperparameters common to all recipes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_origin, get_type_hints

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
)

from tonewise.runtime.errors import UsageError

Fraction = Annotated[float, Field(ge=0, lt=1)]
Balancing = Literal["weights", "oversample", "undersample", "resample", "none"]
AugmentationName = Literal[
    "speed", "pitch", "stretch", "throat", "reverse", "crop", "room", "hall", "noise", "microphone",
    "telephone", "denoise",
]  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Training hyperparameters, described in docs/training.md. A recipe adds fields in a subclass.

    Each field's name is a `--set` key, and its annotation validates the value. Durations are in seconds.
    """

    epochs: PositiveInt = 30
    batch_size: Annotated[int, Field(ge=2)] = 32
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 1e-2
    optimiser: Literal["adamw", "adam"] = "adamw"
    schedule: Literal["cosine", "plateau", "step", "constant"] = "cosine"
    decay_epochs: PositiveInt = 10  # Epochs per tenfold decay; `plateau` counts those without improvement.
    label_smoothing: Fraction = 0.0
    bf16: bool = True  # Applies only on hardware with native bfloat16 support.

    validation_share: Fraction = 0.15  # Fraction of the training speakers.
    patience: NonNegativeInt = 10  # Early stopping, in epochs without improvement; 0 keeps the last epoch.
    validate_every: PositiveInt = 1  # Epochs, counted from the last. Ignored with `patience` or `plateau`.
    monitor: Literal["ua", "loss"] = "ua"
    refit: bool = False  # Retrain on the training and validation speakers, for the best epoch count.

    balance: Balancing = "weights"
    corpus_weights: dict[str, PositiveFloat] = field(default_factory=dict)  # As text: "name:0.5,other:2".
    corpus_leans: dict[str, float] = field(default_factory=dict)  # Offset of the `neutral` target, by corpus.
    copies: Annotated[int, Field(ge=0, le=100)] = 0  # Augmented variants per training clip.
    augment: tuple[AugmentationName, ...] = ("speed", "room", "noise", "microphone")
    noise: str = ""  # Directory of noise recordings; empty for synthetic noise.
    rooms: str = ""  # Directory of room impulse responses; empty for synthetic ones.

    min_window_s: Annotated[float, Field(gt=0, le=30)] = 0.2  # Shorter segments are padded with silence.
    max_window_s: Annotated[float, Field(ge=1, le=29)] = 6.0
    crop_s: NonNegativeFloat = 0  # Maximum duration of a random training crop; 0 for no limit.

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with validated new values, which may be strings, as on the command line."""
        annotations = get_type_hints(type(self), include_extras=True)
        valid_names = [setting.name for setting in fields(self)]
        values = {}
        for key, value in overrides.items():
            name = key.replace("-", "_")
            if name not in valid_names:
                closest_name = get_close_matches(name, valid_names, n=1, cutoff=0)[0]
                raise UsageError(f"unknown setting {key!r}; the closest match is {closest_name!r}")
            try:
                values[name] = _parse_value(value, annotations[name])
            except ValidationError as error:
                raise UsageError(f"{name}={value}: {error.errors()[0]['msg']}") from error
        return replace(self, **values)

    def to_public_dict(self) -> dict[str, Any]:
        """Serialize for a model card or a saved run. These get published, so paths are cut to base names."""
        return asdict(self) | {"noise": Path(self.noise).name, "rooms": Path(self.rooms).name}


def _parse_value(value: Any, annotation: Any) -> Any:
    container_type = get_origin(annotation)
    if isinstance(value, str) and container_type in (tuple, dict):
        value = [item.strip() for item in value.split(",") if item.strip()]
        if container_type is dict:
            value = dict(item.rpartition(":")[::2] for item in value)
    return TypeAdapter(annotation, config={"allow_inf_nan": False}).validate_python(value)
