"""The packaged models, by name. Each is assembled from its skeleton on first use and then cached."""

import os
import re
from contextlib import suppress
from pathlib import Path
from time import time

from tonewise.runtime.errors import ModelError, UsageError
from tonewise.runtime.models.card import METADATA_KEY, ModelCard
from tonewise.runtime.utils.checksum import compute_checksum
from tonewise.runtime.utils.files import get_cache_directory
from tonewise.runtime.utils.onnx_session import WEIGHTS_DIRECTORY
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

DEFAULT_MODEL_NAME = "default"
DEFAULT_SKELETON_PATH = WEIGHTS_DIRECTORY / "default.template.onnx"
SKELETON_PATHS = {DEFAULT_MODEL_NAME: DEFAULT_SKELETON_PATH}

RETENTION_DAYS = 7  # Since the last use of another version's model.
_DAY_S = 86_400


def get_model_path(
    name: str = DEFAULT_MODEL_NAME,
    *,
    whisper_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Return the cached model's path, assembling it if it is missing or corrupt.

    `whisper_directory` replaces the download.
    """
    skeleton_path, directory = _get_skeleton_path(name), get_cache_directory()
    prefix = f"{name}-{compute_checksum(skeleton_path)}"
    if path := _find_valid_model(directory, prefix):
        return path
    from filelock import FileLock

    try:
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(directory / f"{name}.lock"):  # Concurrent workers download once.
            if path := _find_valid_model(directory, prefix):
                return path
            # Not `write_atomically`: the lock allows a fixed name, so killed runs do not accumulate files.
            temporary_path = directory / f"{name}.tmp"
            temporary_path.write_bytes(
                _assemble_model(skeleton_path.read_bytes(), whisper_directory, progress)
            )
            path = temporary_path.replace(directory / f"{prefix}-{compute_checksum(temporary_path)}.onnx")
            if whisper_directory is None:  # Whisper's source is then available to other versions too.
                _remove_unused_models(directory, name)
            return path
    except OSError as error:
        raise ModelError(
            f"cannot cache the {name} model in {directory} ({error.strerror}); "
            "set TONEWISE_CACHE to a writable directory"
        ) from error


def resolve_model_path(model: str | os.PathLike[str] | None, progress: ProgressCallback) -> Path:
    """Interpret `model` as a packaged model's name or as a path. An existing file takes precedence."""
    if model is None or (os.fspath(model) in SKELETON_PATHS and not Path(model).is_file()):
        return get_model_path(os.fspath(model or DEFAULT_MODEL_NAME), progress=progress)
    return Path(model)


def read_packaged_card(name: str = DEFAULT_MODEL_NAME) -> ModelCard:
    """Read the card from the skeleton, which needs no download."""
    import onnx

    metadata = {entry.key: entry.value for entry in onnx.load(_get_skeleton_path(name)).metadata_props}
    return ModelCard.from_json(metadata[METADATA_KEY])


def _get_skeleton_path(name: str) -> Path:
    if name not in SKELETON_PATHS:
        raise UsageError(f"model name must be one of {', '.join(SKELETON_PATHS)}, got {name!r}")
    return SKELETON_PATHS[name]


def _find_valid_model(directory: Path, prefix: str) -> Path | None:
    """The filename ends with the content's checksum, so that one rename publishes both."""
    for path in directory.glob(f"{prefix}-*.onnx"):
        with suppress(OSError):
            if path.stem == f"{prefix}-{compute_checksum(path)}":
                _record_use(path)
                return path
    return None


def _record_use(path: Path) -> None:
    """Update the modification time once a day, because many file systems do not record access times."""
    with suppress(OSError):  # The cache may be read-only.
        if time() - path.stat().st_mtime > _DAY_S:
            os.utime(path)


def _remove_unused_models(directory: Path, name: str) -> None:
    """Evict by last use: another installed version may be about to load a recently used file."""
    filename_pattern = re.compile(rf"{re.escape(name)}(-[0-9a-f]{{16}}){{1,2}}\.(onnx|lock|tmp)")
    for path in directory.glob(f"{name}-*"):
        with suppress(OSError):
            status = path.stat()
            idle_s = time() - max(status.st_atime, status.st_mtime)
            if filename_pattern.fullmatch(path.name) and idle_s > RETENTION_DAYS * _DAY_S:
                path.unlink()


def _assemble_model(skeleton: bytes, whisper_directory: Path | None, progress: ProgressCallback) -> bytes:
    import onnx

    from tonewise.runtime.models.assembly import insert_encoder_weights

    model = insert_encoder_weights(
        onnx.load_from_string(skeleton), whisper_directory=whisper_directory, progress=progress
    )
    return bytes(model.SerializeToString())
