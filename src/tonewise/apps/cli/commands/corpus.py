"""`tonewise corpus`: a summary of a corpus's clips and skipped items."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from tonewise.apps.cli.console import stdout
from tonewise.apps.cli.corpus_options import CorpusPath, Drop, Merge, Subset, parse_merges
from tonewise.apps.cli.output import print_text
from tonewise.corpora import Corpus, read_corpus
from tonewise.runtime.utils.text import replace_control_characters

_MAX_LISTED_GROUPS = 12
_BAR_WIDTH = 24


def corpus(
    path: CorpusPath,
    merge: Merge = None,
    drop: Drop = None,
    subset: Subset = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Summarize a corpus: clips, speakers, classes and skipped items."""
    summary = _summarize_corpus(read_corpus(path, merge=parse_merges(merge), drop=drop or (), subset=subset))
    if as_json:
        print_text(json.dumps(summary, indent=2) + "\n")
    else:
        _print_skipped(summary["skipped"])  # First, so that a long list does not scroll the tables away.
        stdout.print(_build_metadata_table(summary), "", _build_class_table(summary), sep="\n")


def _summarize_corpus(corpus: Corpus) -> dict[str, Any]:
    def count_clips(field: str) -> dict[str, int]:
        return _count_values(getattr(utterance, field) for utterance in corpus.utterances)

    def get_speaker_pairs(field: str) -> set[tuple[str, str]]:
        pairs = ((utterance.speaker, getattr(utterance, field)) for utterance in corpus.utterances)
        return {(speaker, value) for speaker, value in pairs if speaker and value}

    def count_speakers(field: str) -> dict[str, int]:
        return _count_values(value for _, value in get_speaker_pairs(field))

    def find_overlapping_speakers(field: str) -> list[str]:
        partition_counts = _count_values(speaker for speaker, _ in get_speaker_pairs(field))
        return [speaker for speaker, count in partition_counts.items() if count > 1]

    return {
        "name": corpus.name,
        "layout": corpus.layout,
        "clips": len(corpus.utterances),
        "classes": count_clips("emotion"),
        "speakers": count_clips("speaker"),
        "speakers_by_class": count_speakers("emotion"),
        "speakers_by_sex": count_speakers("sex"),
        "folds": count_clips("fold"),
        "splits": count_clips("split"),
        "speakers_in_several_folds": find_overlapping_speakers("fold"),
        "speakers_in_several_splits": find_overlapping_speakers("split"),
        "notes": corpus.notes,
        "skipped": [asdict(skipped) for skipped in corpus.skipped],
    }


def _count_values(values: Iterable[str | None]) -> dict[str, int]:
    counts = Counter(filter(None, values))
    sorted_names = sorted(counts, key=lambda name: name.zfill(20) if name.isdigit() else name)
    return {name: counts[name] for name in sorted_names}


def _build_metadata_table(summary: dict[str, Any]) -> Table:
    table = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    table.add_row("Corpus", replace_control_characters(summary["name"]))
    table.add_row("Layout", summary["layout"])
    table.add_row("Clips", f"{summary['clips']:,}")
    table.add_row("Speakers", _format_speakers(summary))
    for key in ("folds", "splits"):
        if summary[key]:
            table.add_row(key.title(), _format_counts(summary[key]))
        if overlap_count := len(summary[f"speakers_in_several_{key}"]):
            warning = f"not speaker independent: {overlap_count:,} of the speakers are in several {key}"
            table.add_row("", warning, style="yellow")
    table.add_row("Skipped", f"{len(summary['skipped']):,}, listed above" if summary["skipped"] else "none")
    for note in summary["notes"]:
        table.add_row("Note", replace_control_characters(note), style="yellow")
    return table


def _build_class_table(summary: dict[str, Any]) -> Table:
    numeric_columns = (Column(title, justify="right") for title in ("Clips", "Fraction", "Speakers"))
    table = Table(
        Column("Class", overflow="fold"), *numeric_columns, Column(style="cyan"), box=None, pad_edge=False
    )
    bar_character = "█" if stdout.encoding.startswith("utf") else "#"
    max_count = max(summary["classes"].values())
    for label, count in summary["classes"].items():
        table.add_row(
            replace_control_characters(label),
            f"{count:,}",
            f"{count / summary['clips']:.0%}",
            str(summary["speakers_by_class"].get(label, "")),
            bar_character * round(_BAR_WIDTH * count / max_count),
        )
    return table


def _format_speakers(summary: dict[str, Any]) -> str:
    if not (clip_counts := summary["speakers"].values()):
        return "unknown"
    sex_counts = f" ({_format_counts(summary['speakers_by_sex'])})" if summary["speakers_by_sex"] else ""
    min_count, max_count = min(clip_counts), max(clip_counts)
    count_range = f"{min_count:,}" if min_count == max_count else f"{min_count:,} to {max_count:,}"
    return f"{len(clip_counts):,}{sex_counts}; clips per speaker: {count_range}"


def _format_counts(counts: dict[str, int]) -> str:
    parts = [f"{name}: {count:,}" for name, count in counts.items()][:_MAX_LISTED_GROUPS]
    if len(counts) > len(parts):
        parts.append(f"... ({len(counts):,} in total)")
    return replace_control_characters(", ".join(parts))


def _print_skipped(records: list[dict[str, str]]) -> None:
    items_by_reason: dict[str, list[str]] = {}
    for record in records:
        items_by_reason.setdefault(record["reason"], []).append(record["item"])
    for reason, items in items_by_reason.items():
        heading = replace_control_characters(f"Skipped {len(items):,}: {reason}")
        stdout.print(heading, style="bold yellow", soft_wrap=True)
        # Rich is slow on long lists.
        print(*(f"  {replace_control_characters(item)}" for item in items), "", sep="\n")
