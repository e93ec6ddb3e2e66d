"""Dispatch of a JSON transcript to the reader of its schema."""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from tonewise.runtime.errors import InputError
from tonewise.runtime.formats.readers import assemblyai, aws, azure, deepgram, google, transformers, whisper
from tonewise.runtime.types import Turn

# Each reader takes a document with snake_case keys, and returns None if it has a different schema.
_READERS: dict[str, Callable[[Any], list[Turn] | None]] = {
    "AWS Transcribe": aws.parse_document,
    "Azure": azure.parse_document,
    "Deepgram": deepgram.parse_document,
    "Google": google.parse_document,
    "AssemblyAI": assemblyai.parse_document,
    "Transformers": transformers.parse_document,
    "Whisper": whisper.parse_document,
}
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def parse_json(text: str) -> list[Turn]:
    # A vendor's REST API and SDKs serialize the same field as nBest, NBest or n_best.
    convert_key = cache(lambda key: _CAMEL_CASE_BOUNDARY.sub("_", key).lower())
    try:
        document = json.loads(
            text, object_pairs_hook=lambda pairs: {convert_key(key): value for key, value in pairs}
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid JSON: {error}") from error
    for schema_name, parse_document in _READERS.items():
        try:
            if (turns := parse_document(document)) is not None:
                return turns
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"invalid {schema_name} transcript: the field {error} is missing") from error
        except (ArithmeticError, AttributeError, IndexError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"invalid {schema_name} transcript: unexpected field type ({error})") from error
    raise InputError(
        'expected a JSON array of objects with "start" and "end", or a transcript with timestamps from '
        + ", ".join(_READERS)
    )
