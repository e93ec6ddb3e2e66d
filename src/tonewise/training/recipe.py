"""The definition of a recipe (inputs, network and settings), and loading one by name or from a file."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from tonewise.runtime.errors import UsageError
from tonewise.training.front_end import Input
from tonewise.training.network import Network
from tonewise.training.recipes import RECIPES
from tonewise.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Recipe[S: Settings]:
    """Everything that the training loop needs to train one architecture.

    Attributes:
        name: Stored in model cards and saved runs.
        settings: The default hyperparameters, which `--set KEY=VALUE` overrides.
        inputs: Maps the settings to the features, and at most one `Encoder`, that the network takes.
        network: Called as `network(settings, input_dims, class_count)`. `input_dims` maps each input's
            name to the size of its last axis, or to 1 for `waveform`.
        presets: Named groups of overrides, selected with `--set preset=NAME`.
        source_digest: SHA-256 of the recipe's code, set by `load_recipe`. A run resumes only if it is
            nonempty and unchanged.
    """

    name: str
    settings: S
    inputs: Callable[[S], Sequence[Input]]
    network: Callable[[S, Mapping[str, int], int], Network]
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    source_digest: str = ""

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with changed settings. The key `preset` is applied first, then the other keys."""
        overrides = dict(overrides)
        presets = {"default": {}, **self.presets}
        if (preset := overrides.pop("preset", "default")) not in presets:
            raise UsageError(f"preset must be one of {', '.join(presets)} for {self.name}, got {preset!r}")
        return replace(self, settings=self.settings.apply_overrides({**presets[preset], **overrides}))


def load_recipe(recipe: str | Path | Recipe[Any], overrides: Mapping[str, Any] | None = None) -> Recipe[Any]:
    """Load a packaged recipe by name, or the `RECIPE` of a Python file, and apply `overrides`."""
    if isinstance(recipe, Recipe):
        return recipe.apply_overrides(overrides or {})
    source_paths = sorted(Path(__file__).parent.rglob("*.py"))
    definition: Recipe[Any]
    if recipe in RECIPES:
        module_name = f"tonewise.training.recipes.{str(recipe).replace('-', '_')}"
        definition = importlib.import_module(module_name).RECIPE
    elif (path := Path(recipe)).suffix == ".py":
        definition = _load_recipe_file(path)
        source_paths += [path, *_find_imported_files(path.resolve().parent)]
    else:
        closest_name = get_close_matches(str(recipe), RECIPES, n=1, cutoff=0)[0]
        raise UsageError(
            f"recipe must be a .py file or one of {', '.join(RECIPES)}, got {str(recipe)!r}; "
            f"the closest match is {closest_name!r}"
        )
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in source_paths)).hexdigest()
    return replace(definition, source_digest=digest).apply_overrides(overrides or {})


def _load_recipe_file(path: Path) -> Recipe[Any]:
    if not path.is_file():
        raise UsageError(f"{path}: no such recipe file")
    directory = str(path.resolve().parent)
    module = sys.modules[f"recipe_{path.stem}"] = ModuleType(f"recipe_{path.stem}")
    module.__file__ = str(path)
    sys.path.insert(0, directory)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))  # importlib could load stale bytecode.
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        location = f"{path}, line {frames[-1].lineno}" if frames else path
        raise UsageError(f"{location}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(directory)
    if not isinstance(recipe := getattr(module, "RECIPE", None), Recipe):
        raise UsageError(f"{path}: must define RECIPE = Recipe(...)")
    return recipe


def _find_imported_files(directory: Path) -> list[Path]:
    """Return the source files of the imported modules under `directory`, excluding installed packages."""
    paths = {
        Path(getattr(module, "__dict__", {}).get("__file__") or "") for module in list(sys.modules.values())
    }
    return sorted(
        path
        for path in paths
        if path.is_relative_to(directory) and "site-packages" not in path.parts and path.is_file()
    )
