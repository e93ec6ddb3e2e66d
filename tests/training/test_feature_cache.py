import os
import time

from tonewise.training.feature_cache import RETENTION_DAYS, remove_expired_files


def test_removes_only_expired_files(tmp_path):
    expired_path, recent_path = tmp_path / "expired.npz", tmp_path / "recent.npz"
    expired_path.touch()
    recent_path.touch()
    os.utime(expired_path, (0, time.time() - (RETENTION_DAYS + 1) * 86_400))
    remove_expired_files(tmp_path)
    assert list(tmp_path.glob("*.npz")) == [recent_path]
