from typing import get_args

import numpy as np
import pytest

from tests.support.audio import read_emodb_clip
from tonewise import UsageError
from tonewise.training.augmentation.pipeline import ClipAugmenter
from tonewise.training.settings import AugmentationName, Settings


@pytest.mark.parametrize("name", get_args(AugmentationName))
def test_augmentation_is_deterministic_and_finite(data, name):
    clip, augmenter = read_emodb_clip(data, "03a01Wa"), ClipAugmenter([name])
    first, second = (augmenter(clip, np.random.default_rng(1)) for _ in range(2))
    assert first.dtype == np.float32 and np.array_equal(first, second) and not np.array_equal(first, clip)
    for edge_case in (clip[:1], clip[:1700], 0 * clip):
        assert np.isfinite(augmenter(edge_case, np.random.default_rng(1))).all()


def test_reads_nested_noise_directory(data, tmp_path):
    (tmp_path / "street").mkdir()
    (tmp_path / "street" / "noise.flac").symlink_to(data / "emodb/wav/03a01Wa.flac")
    (tmp_path / "README.txt").write_text("not audio")
    assert len(ClipAugmenter.from_settings(Settings(noise=str(tmp_path))).noises) == 1


def test_rejects_missing_rir_directory(tmp_path):
    with pytest.raises(UsageError, match="rooms must be a directory that contains audio files"):
        ClipAugmenter.from_settings(Settings(rooms=str(tmp_path / "missing")))
