"""All recipes on the same folds, and the papers' networks with encoder frames or prosody as added inputs."""

from tonewise.experiments.papers.study import DEFAULT_VARIANT, Study, Variant
from tonewise.training.recipes import RECIPES

PAPER_RECIPES = [name for name in RECIPES if name != DEFAULT_VARIANT.recipe]
ADDED_INPUTS = {  # The settings that add each input, and the recipes that get it.
    "encoder": ({"encoder_frames": True}, ["skipgcngat", "hybridemonet", "conformer-augru"]),
    "prosody": ({"prosody": True}, ["skipgcngat", "hybridemonet", "sigwavnet", "conformer-augru", "default"]),
}

STUDY = Study(
    name="comparison",
    variants=[
        *(Variant(name, recipe=name) for name in PAPER_RECIPES),
        DEFAULT_VARIANT,
        *(
            Variant(f"{name}+{input_name}", settings, reference=name, recipe=name)
            for input_name, (settings, recipe_names) in ADDED_INPUTS.items()
            for name in recipe_names
        ),
    ],
)
