from tests.training.conftest import EXAMPLE_RECIPE_PATH
from tonewise.corpora import read_corpus
from tonewise.evaluation.copies import survey
from tonewise.training.recipe import load_recipe
from tonewise.training.trainer import Trainer

SMALL_SETTINGS = {"layers": 2, "copies": 0, "epochs": 4, "batch_size": 8, "refit": False}


def make_trainer(corpus, recipe=EXAMPLE_RECIPE_PATH, **settings):
    return Trainer(load_recipe(recipe, settings), survey(read_corpus(corpus).utterances), threads=1)
