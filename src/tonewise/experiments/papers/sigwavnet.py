"""SigWavNet's eight ablations, and plots of its learned filters and thresholds."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.special import expit

from tonewise.evaluation.charts import GRAY, PAGE_WIDTH_IN
from tonewise.evaluation.report import Chart
from tonewise.experiments.papers.results import Reproduction
from tonewise.experiments.papers.study import DEFAULT_VARIANT, Study, Variant
from tonewise.training.recipes.wavelets import TAP_COUNT, derive_high_pass, design_daubechies_filter

ABLATIONS: dict[str, tuple[dict[str, Any], float, float]] = {  # Settings, WA on IEMOCAP, WA on EmoDB.
    "full": ({}, 84.8, 90.1),
    "fixed": ({"kernels": "fixed", "laht": False}, 65.3, 72.0),
    "fixed-laht": ({"kernels": "fixed"}, 67.0, 75.1),
    "shared": ({"kernels": "shared", "laht": False}, 68.2, 77.3),
    "shared-laht": ({"kernels": "shared"}, 72.0, 79.2),
    "per-level": ({"kernels": "per-level", "laht": False}, 74.2, 81.0),
    "per-level-laht": ({"kernels": "per-level"}, 77.8, 84.1),
    "no-gru": ({"gru_layers": 0}, 72.3, 79.1),
}
TUNED_SETTINGS = {  # For seen speakers.
    "centred": False,
    "dilations": (1, 2, 4),
    "gru_skip": True,
    "epochs": 100,
}


def _get_level_weights(reproduction: Reproduction, name: str) -> list[Any]:
    """Return the weights `name` per wavelet level, from the first model that has them."""
    candidates = (result.fold_results[0]["learned"].get(name) for result in reproduction.results)
    return next(filter(None, candidates), [])


def _make_level_colors(level_count: int) -> Any:
    return colormaps["viridis"](np.linspace(0, 0.9, level_count))


def draw_filters(figure: Figure, reproduction: Reproduction) -> None:
    figure.set_size_inches(PAGE_WIDTH_IN, 4.2)
    learned_pairs = _get_level_weights(reproduction, "filters")
    db10 = design_daubechies_filter(TAP_COUNT // 2)
    filter_pairs = [*learned_pairs, [db10.numpy(), derive_high_pass(db10).numpy()]]
    colors = _make_level_colors(len(learned_pairs))
    styles = [{"color": color, "label": f"level {level}"} for level, color in enumerate(colors, 1)]
    styles.append({"color": GRAY, "linestyle": "--", "label": "db10"})
    for filter_index, (tap_axes, response_axes) in enumerate(figure.subplots(2, 2)):
        for filter_pair, style in zip(filter_pairs, styles, strict=True):
            taps = filter_pair[filter_index]
            tap_axes.plot(taps, **style)
            response_axes.plot(np.linspace(0, 1, 129), np.abs(np.fft.rfft(taps, 256)), **style)
        filter_name = ("Low-pass", "High-pass")[filter_index]
        tap_axes.set(xlabel="Tap", ylabel=filter_name, xticks=range(0, TAP_COUNT, 5))
        response_axes.set(xlabel="Normalized frequency", ylabel="Gain")
    figure.legend(*tap_axes.get_legend_handles_labels(), loc="outside lower center", ncols=7)


def draw_thresholds(figure: Figure, reproduction: Reproduction) -> None:
    axes = figure.add_subplot(xlabel="Coefficient", ylabel="Threshold gain")
    thresholds = _get_level_weights(reproduction, "thresholds")
    sharpness = _get_level_weights(reproduction, "sharpness")
    coefficients = np.linspace(-1, 1, 201)
    axes.axhline(1, color=GRAY, linestyle="--", label="none")
    for index, color in enumerate(_make_level_colors(len(thresholds))):
        positive_gate = expit(sharpness[index][0] * (coefficients - thresholds[index][0]))
        negative_gate = expit(-sharpness[index][1] * (coefficients + thresholds[index][1]))
        axes.plot(coefficients, positive_gate + negative_gate, color=color, label=f"level {index + 1}")
    axes.grid()
    axes.legend(loc="lower left")


STUDY = Study(
    name="sigwavnet",
    variants=[
        *(
            Variant(name, settings, reference="full" if settings else None)
            for name, (settings, _, _) in ABLATIONS.items()
        ),
        Variant("tuned", TUNED_SETTINGS),
        DEFAULT_VARIANT,
    ],
    random_fold_count=10,
    validation_fraction=0.1,
    subsets={"iemocap": "4class"},
    published={
        "iemocap": {name: (wa, None) for name, (_, wa, _) in ABLATIONS.items()},
        "emodb": {name: (wa, None) for name, (_, _, wa) in ABLATIONS.items()},
    },
    charts=[
        Chart(
            "Learned filters",
            "From the first model, with the db10 initialization.",
            draw_filters,
            single_column=False,
        ),
        Chart("Learned thresholds", "From the first model with LAHT layers.", draw_thresholds),
    ],
)
