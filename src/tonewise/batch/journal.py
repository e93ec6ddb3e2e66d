"""The SQLite journal: it holds results until their turn in the output, and lets a killed run resume."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from tonewise.batch.tasks import TaskResult
from tonewise.runtime.errors import TonewiseError, UsageError

# Exclusive locking rejects a concurrent run, and lets the write-ahead log work on network file systems.
# `outcomes` holds the task results and `drafts` the temporary output files. Failed tasks are retried.
SETUP_SQL = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS outcomes (key BLOB PRIMARY KEY, problem BLOB, results TEXT);
CREATE TABLE IF NOT EXISTS drafts (role TEXT PRIMARY KEY, path BLOB);
DELETE FROM outcomes WHERE problem IS NOT NULL;
"""
TEMPORARY_FILE_PATTERN = ".*.draft*"  # The names that `write_atomically` generates.


class Journal:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        for (encoded_path,) in self._execute("SELECT path FROM drafts").fetchall():
            if (temporary_path := Path(os.fsdecode(encoded_path))).match(TEMPORARY_FILE_PATTERN):
                with suppress(OSError):
                    temporary_path.unlink()

    def __contains__(self, key: bytes) -> bool:
        return bool(self._execute("SELECT 1 FROM outcomes WHERE key = ?", [key]).fetchone())

    def __getitem__(self, key: bytes) -> TaskResult:
        row = self._execute("SELECT problem, results FROM outcomes WHERE key = ?", [key]).fetchone()
        encoded_error, fields_json = row
        return TaskResult(key, encoded_error and encoded_error.decode(errors="surrogatepass"), fields_json)

    def has_results(self) -> bool:
        return bool(self._execute("SELECT 1 FROM outcomes").fetchone())

    def add_result(self, result: TaskResult) -> None:
        # A message contains a file name, which need not be valid UTF-8.
        encoded_error = result.error_message and result.error_message.encode(errors="surrogatepass")
        self._execute(
            "REPLACE INTO outcomes VALUES (?, ?, ?)", [result.key, encoded_error, result.fields_json]
        )

    def register_temporary_file(self, role: str, path: Path) -> None:
        """Have the next run delete `path`, in case this one is killed before it can."""
        self._execute("REPLACE INTO drafts VALUES (?, ?)", [role, os.fsencode(path)])


@contextmanager
def open_journal(output: str | os.PathLike[str] | None) -> Iterator[Journal]:
    """Open the journal of an output, and delete it if the block succeeds.

    Args:
        output: The file next to which, or the directory in which, the journal is stored. For None, a device
            or a pipe, the journal is temporary and the run cannot resume.
    """
    path = None if output is None else _create_journal_file(Path(output))
    keep_file = True
    try:
        # The generator that owns a journal may be advanced from different threads, though never concurrently.
        database = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
        with closing(database):
            database.executescript(SETUP_SQL)
            journal = Journal(database)
            try:
                yield journal
            except BaseException:
                keep_file = journal.has_results()
                raise
            keep_file = False
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise UsageError(f"{output}: another run is writing it") from error
        keep_file = bool(path and path.stat().st_size)
        if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise TonewiseError(f"{path}: {error}; delete it to start over") from error
        location = output if path else "the temporary directory"
        raise TonewiseError(f"{location}: cannot write the journal ({error}); is the disk full?") from error
    finally:
        if path and not keep_file:
            path.unlink(missing_ok=True)


def _create_journal_file(output: Path) -> Path | None:
    """Create it with mode 600, which SQLite would not. The write-ahead log inherits the mode."""
    if output.is_dir():
        path = output / ".tonewise.journal"
    elif output.is_file() or not output.exists():
        path = output.with_name(f".tonewise-{sha256(os.fsencode(output.name)).hexdigest()[:8]}.journal")
    else:
        return None
    os.close(os.open(path, os.O_CREAT | os.O_RDWR | getattr(os, "O_NOFOLLOW", 0), 0o600))
    return path.absolute()
