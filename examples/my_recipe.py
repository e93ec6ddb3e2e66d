"""A custom recipe: `tonewise crossval CORPUS --recipe examples/my_recipe.py --set width=64`."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor, nn

from tonewise.runtime.features import Mel
from tonewise.training.network import Network, Standardise
from tonewise.training.recipe import Recipe
from tonewise.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class MySettings(Settings):
    width: int = 32


class MyNetwork(Network):
    def __init__(self, settings: MySettings, input_dims: Mapping[str, int], class_count: int) -> None:
        super().__init__()
        band_count = input_dims["mel"]
        self.normalizer = Standardise(band_count)
        self.convolution = nn.Sequential(nn.Conv1d(band_count, settings.width, 5, padding=2), nn.ReLU())
        self.classifier = nn.Linear(settings.width, class_count)

    def forward(self, mel: Tensor) -> tuple[Tensor, Tensor]:  # mel is (batch, frames, band_count).
        embedding = self.convolution(self.normalizer(mel).transpose(1, 2)).mean(2)
        return self.classifier(embedding), embedding


RECIPE = Recipe(name="mine", settings=MySettings(), inputs=lambda settings: [Mel()], network=MyNetwork)
