from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec

import onnx
import pytest

from tests.apps.robot.harness import BridgeRunner, LoggingSimulator
from tonewise.apps.robot.qi_support import IS_QI_SUPPORTED
from tonewise.apps.robot.reactions import read_reactions
from tonewise.runtime.models.card import METADATA_KEY
from tonewise.runtime.models.registry import get_model_path


@pytest.fixture
def qi():
    if not find_spec("qi"):
        (pytest.fail if IS_QI_SUPPORTED else pytest.skip)("qi is not installed: see `make test-robot`")
    return import_module("tonewise.apps.robot.connection").qi


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_simulator(qi, exit_stack):
    def start_simulator(**options):
        simulator = LoggingSimulator(**options)
        exit_stack.callback(simulator.close)
        return simulator

    return start_simulator


@pytest.fixture
def start_bridge(exit_stack, recognizer, tmp_path):
    """Starts a bridge to a simulator, and waits until it is listening."""

    def start_bridge(simulator, reactions_toml="", **options):
        (path := tmp_path / "reactions.toml").write_text(reactions_toml)
        options = {"recognizer": recognizer, "timeout_s": 20} | options
        reactions = read_reactions(path, recognizer.labels)
        bridge = BridgeRunner(robot_address=simulator.address, reactions=reactions, **options)
        exit_stack.callback(bridge.close)
        bridge.wait_for_notice("listening")
        return bridge

    return start_bridge


@pytest.fixture(scope="session")
def clip_paths(data):
    """Short, unambiguous utterances without pauses."""
    names = {"angry": "03a02Wb", "sad": "03a02Ta"}
    return {emotion: next((data / "emodb").rglob(f"{name}.*")) for emotion, name in names.items()}


@pytest.fixture
def save_model_with_card(recognizer, tmp_path):
    """Saves the default model with modified card fields."""

    def save_model_with_card(**card_changes):
        model = onnx.load(get_model_path())
        [entry] = [entry for entry in model.metadata_props if entry.key == METADATA_KEY]
        entry.value = replace(recognizer.card, **card_changes).to_json()
        onnx.save(model, path := tmp_path / "custom.onnx")
        return path

    return save_model_with_card


@pytest.fixture
def connect_client(qi, exit_stack):
    """Opens a separate qi session to a simulator."""

    def connect_client(simulator):
        session = qi.Session()
        exit_stack.callback(session.close)
        session.connect(str(simulator.address))
        return session

    return connect_client
