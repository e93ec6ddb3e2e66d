"""Options shared by the commands that read a corpus."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tonewise.apps.cli.console import stderr
from tonewise.corpora import Corpus, read_corpus
from tonewise.corpora.labels import relabel
from tonewise.corpora.utterance import concatenate_corpora
from tonewise.runtime.errors import UsageError
from tonewise.runtime.utils.text import replace_control_characters

CorpusPath = Annotated[Path, typer.Argument(metavar="CORPUS", help="A corpus directory or manifest file.")]
Merge = Annotated[
    list[str] | None, typer.Option(metavar="FROM=TO", help="Merge one class into another; may be repeated.")
]
Drop = Annotated[list[str] | None, typer.Option(metavar="CLASS", help="Exclude a class; may be repeated.")]
Subset = Annotated[
    str | None, typer.Option(metavar="NAME", help="A split (test), or a published subset (improvised).")
]

_MAX_SKIPPED_LINES = 3


def parse_merges(merge: list[str] | None) -> dict[str, str]:
    target_by_source: dict[str, str] = {}
    for pair in merge or []:
        source, _, target = (part.strip() for part in pair.partition("="))
        if not source or not target:
            raise UsageError(f"--merge {pair}: expected FROM=TO, such as --merge calm=neutral")
        if target_by_source.setdefault(source, target) != target:
            raise UsageError(f"--merge {pair}: {source} is already merged into {target_by_source[source]}")
    return target_by_source


def load_corpus(path: Path, merge: list[str] | None, drop: list[str] | None, subset: str | None) -> Corpus:
    return print_corpus_warnings(read_corpus(path, merge=parse_merges(merge), drop=drop or (), subset=subset))


def load_corpora(
    paths: list[Path], merge: list[str] | None, drop: list[str] | None, subset: str | None
) -> Corpus:
    """Concatenate before relabeling, so that a merged or dropped class need only occur in one corpus."""
    if len(paths) == 1:
        return load_corpus(paths[0], merge, drop, subset)
    corpus = concatenate_corpora([load_corpus(path, None, None, subset) for path in paths])
    utterances, notes = relabel(corpus.utterances, merge=parse_merges(merge), drop=drop or ())
    return replace(corpus, utterances=utterances, notes=corpus.notes + notes)


def print_corpus_warnings(corpus: Corpus) -> Corpus:
    """Print the notes and the first skipped items to stderr, and return `corpus`."""
    lines = list(corpus.notes)
    lines += [f"skipped {skipped.item}: {skipped.reason}" for skipped in corpus.skipped[:_MAX_SKIPPED_LINES]]
    if len(corpus.skipped) > _MAX_SKIPPED_LINES:
        lines.append(f"{len(corpus.skipped):,} items are skipped in total; `tonewise corpus` lists them")
    for line in lines:
        stderr.print(replace_control_characters(f"{corpus.name}: {line}"), style="yellow", soft_wrap=True)
    return corpus
