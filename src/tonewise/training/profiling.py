"""A model's size, multiply-add count, real-time factor and training time."""

from pathlib import Path
from time import thread_time
from timeit import repeat

import torch
from torch.utils.flop_counter import FlopCounterMode

from tonewise.runtime.models.model import EmotionModel
from tonewise.training.export.model import generate_test_signal
from tonewise.training.front_end import FrontEnd
from tonewise.training.trainer import TrainedModel

SEGMENT_S = 4.0
REPEAT_COUNT = 3


def profile_model(trained: TrainedModel, front_end: FrontEnd, model_path: Path) -> dict[str, float]:
    """Parameters and multiply-adds cover the trained network. Size and speed include the front end."""
    samples, model = generate_test_signal(SEGMENT_S), EmotionModel(model_path)
    cpu_s = min(repeat(lambda: model.predict(samples), timer=thread_time, repeat=REPEAT_COUNT, number=1))

    inputs = {name: torch.tensor(array)[None] for name, array in front_end(samples).items()}
    # FlopCounterMode does not count oneDNN's fused LSTM.
    without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with torch.no_grad(), without_onednn, FlopCounterMode(display=False) as counter:
        trained.network(**inputs)
    return {
        "parameters": sum(parameter.numel() for parameter in trained.network.parameters()),
        "multiply_adds_per_s": counter.get_total_flops() / 2 / SEGMENT_S,
        "file_bytes": model_path.stat().st_size,
        "cpu_s_per_s": cpu_s / SEGMENT_S,
        "training_cpu_s": trained.cpu_s,
    }
