"""Reading Whisper's encoder tensors from a local checkpoint or the Hugging Face Hub, without torch."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tonewise.runtime.errors import ModelError
from tonewise.runtime.utils.progress import ProgressCallback, ignore_progress

REVISIONS = {
    "tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}
CHECKPOINT_FILENAME = "model.safetensors"
_MAX_HEADER_BYTES = 1 << 16

Tensors = dict[str, NDArray[np.float32]]


def read_encoder_weights(
    size: str,
    is_requested: Callable[[str], bool],
    *,
    directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Tensors:
    """Return the requested tensors by name in the encoder. Matrices and kernels are (inputs, outputs)."""
    repository = f"openai/whisper-{size}"
    if directory is None and size == "base" and os.environ.get("TONEWISE_WHISPER"):
        directory = Path(os.environ["TONEWISE_WHISPER"])
    if directory:
        source = str(directory if directory.is_file() else directory / CHECKPOINT_FILENAME)
        read_range = partial(_read_file_range, Path(source))
    else:
        source, read_range = repository, partial(_download_range, repository, REVISIONS[size], progress)
    try:
        return _read_tensors(read_range, is_requested)
    except OSError as error:
        raise ModelError(f"{source}: {error.strerror}") from error
    except (ValueError, KeyError, AttributeError) as error:
        raise ModelError(f"{source}: truncated, or not the {CHECKPOINT_FILENAME} of {repository}") from error


def _read_tensors(read_range: Callable[[int, int], bytes], is_requested: Callable[[str], bool]) -> Tensors:
    # The safetensors library needs the complete file, but the encoder is one short byte range of it.
    header = read_range(0, _MAX_HEADER_BYTES)
    data_offset = 8 + int.from_bytes(header[:8], "little")
    entries = {
        name: entry
        for key, entry in json.loads(header[8:data_offset]).items()
        if not (name := key.removeprefix("model.encoder.")).startswith(("model.", "__"))
        and is_requested(name)
    }
    offsets: list[int] = [offset for entry in entries.values() for offset in entry["data_offsets"]]
    first_offset = min(offsets)
    data = read_range(data_offset + first_offset, data_offset + max(offsets))
    tensors = {}
    for name, entry in entries.items():
        start, end = (offset - first_offset for offset in entry["data_offsets"])
        tensor = np.frombuffer(data, "<f4", (end - start) // 4, start).reshape(entry["shape"])
        is_matrix = tensor.ndim > 1 and "positions" not in name
        tensors[name] = tensor.T.reshape(-1, len(tensor)) if is_matrix else tensor
    return tensors


def _read_file_range(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(end - start)


def _download_range(
    repository: str, revision: str, progress: ProgressCallback, start: int, end: int
) -> bytes:
    import huggingface_hub as hub

    from tonewise.runtime.models.download import DownloadError, download_range

    cached_path = hub.try_to_load_from_cache(repository, CHECKPOINT_FILENAME, revision=revision)
    if isinstance(cached_path, str):
        return _read_file_range(Path(cached_path), start, end)
    url = hub.hf_hub_url(repository, CHECKPOINT_FILENAME, revision=revision)
    task = f"Downloading {repository} (first run only)"
    try:
        return download_range(url, start, end, lambda byte_count: progress(task, byte_count, end - start))
    except DownloadError as error:
        raise ModelError(
            f"cannot download {repository} from the Hugging Face Hub ({error}); "
            "run once with network access, "
            f"set TONEWISE_WHISPER to a directory with whisper-base's {CHECKPOINT_FILENAME}, "
            "or pass --model a file written by `tonewise export`"
        ) from error
