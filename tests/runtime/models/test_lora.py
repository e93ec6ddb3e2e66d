import numpy as np
import pytest

from tonewise.runtime.models.lora import LoraAdapters


@pytest.mark.parametrize("min_scale", [1e-5, 1e-24])
def test_merge_is_independent_of_summation_order(min_scale):
    rng = np.random.default_rng(0)
    down, up = rng.integers(-63, 64, (2, 256, 32), dtype=np.int8)
    scale = np.geomspace(min_scale, 1e-4, 32, dtype=np.float32)

    def merge(order):
        adapters = LoraAdapters({"fc.down": down[:, order], "fc.up": up[:, order], "fc.scale": scale[order]})
        return adapters.merge_into({"fc": np.zeros((256, 256), np.float32)})["fc"]

    merged = merge(np.arange(32))
    assert merged.dtype == np.float32 and merged.tobytes() == merge(rng.permutation(32)).tobytes()
    np.testing.assert_allclose(merged, (down * scale.astype(float)) @ up.T, rtol=1e-7, atol=1e-9)
