"""Ablations of the attention and the center loss. The paper credits both, but reports no ablation."""

from tonewise.experiments.papers.study import DEFAULT_VARIANT, Study, Variant

TUNED_SETTINGS = {  # Selected on RAVDESS's random folds, so for seen speakers.
    "offset": 0,
    "coefficients": 40,
    "blocks": 2,
    "width": 64,
    "heads": 4,
    "attention": "clip",
    "epochs": 130,
    "copies": 4,
    "validation_share": 0.03,
}

STUDY = Study(
    name="conformer-augru",
    variants=[
        Variant("full"),
        Variant("no-attention", {"attention": "none"}, reference="full"),
        Variant("no-centre-loss", {"centre_loss": 0}, reference="full"),
        Variant("tuned", TUNED_SETTINGS),
        DEFAULT_VARIANT,
    ],
    subsets={"iemocap": "4class", "ravdess": "speech"},
    # The paper's "accuracy" is WA here. It also lists a "WA" of 80 and 82.5, which it does not define.
    published={"iemocap": {"full": (80, 78)}, "ravdess": {"full": (81, 80.3)}},
)
