"""Write the tables of docs/papers.md and docs/papers/ from results/papers/.

    python scripts/paper_tables.py [RESULTS.json ...]

Each results.json of `tonewise reproduce` that is named is filed first: its rows replace those of the same
variant and split.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from tonewise.evaluation.tables import Table
from tonewise.experiments.papers import STUDIES
from tonewise.experiments.papers.comparison import PAPERS
from tonewise.experiments.papers.study import Row, Study, load_study
from tonewise.experiments.papers.tables import COSTS, NOT_RUN, SPLIT_NAMES, find, main_tables, score, tests
from tonewise.runtime.utils.files import read_text

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results" / "papers"
BEGIN, END = "<!-- Written by scripts/paper_tables.py. -->\n", "<!-- End of what it writes. -->\n"
CORPORA = {"emodb": "EmoDB", "ravdess": "RAVDESS"}


def rows_of(study: str, corpus: str) -> list[Row]:
    path = RESULTS / study / f"{corpus}.json"
    return json.loads(read_text(path)) if path.exists() else []


def file(path: Path) -> None:
    record = json.loads(read_text(path), parse_float=lambda text: float(f"{float(text):.5g}"))
    study, corpus = record["study"], record["corpus"]
    rows = {(row["variant"], row["split"]): row for row in rows_of(study, corpus) + record["rows"]}
    order = ((variant.name, split) for variant in load_study(study).variants for split in SPLIT_NAMES)
    lines = ",\n".join(json.dumps(rows[key]) for key in order if key in rows)
    (RESULTS / study).mkdir(parents=True, exist_ok=True)
    (RESULTS / study / f"{corpus}.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def markdown(table: Table) -> str:
    lines = [table.header, ["---", *["---:"] * (len(table.header) - 1)], *table.rows]
    return f"**{table.title}.** {table.caption}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def changes(row: Row) -> str:
    others = (f"{key}={value}" for key, value in row["changes"].items() if key != "preset")
    return ", ".join([row["changes"].get("preset", "default"), *others])


def extent(rows: list[Row]) -> str:
    """Exactly what was run."""
    groups = defaultdict(list)
    for row in rows:
        seeds = f"{row['seeds']} seed{'s' * (row['seeds'] > 1)}"
        groups[f"{row['clips']:,} clips; {row['protocol']}; {seeds}; preset {changes(row)}"].append(
            row["variant"]
        )
    return "".join(f"- {how}: {', '.join(variants)}\n" for how, variants in groups.items())


def headline(study: Study, corpus: str) -> tuple[str, float]:
    """The paper's best variant, and its WA."""
    return max(((name, wa) for name, (wa, _) in study.published[corpus].items()), key=lambda pair: pair[1])


def paper_figure(recipe: str, corpus: str) -> str:
    if recipe not in PAPERS:
        return ""
    study = load_study(recipe)
    theirs = corpus if corpus in study.published else next(iter(study.published))
    return f"{headline(study, theirs)[1]:.1f}" + f" ({theirs.upper()})" * (theirs != corpus)


def overview() -> Iterator[str]:
    shown, cells = ["Parameters", "File MB", "Training CPU s", "Times real time"], []
    for corpus, title in CORPORA.items():
        rows = rows_of("comparison", corpus)
        for variant in load_study("comparison").variants:
            if (some := find(rows, variant.name)) or not variant.settings:
                cells.append(
                    [
                        f"{title}: {variant.name}",
                        *(
                            score(find(rows, variant.name, split), name)
                            for split in SPLIT_NAMES
                            for name in ("wa", "ua")
                        ),
                        paper_figure(variant.name, corpus),
                        changes(some) if some else "",
                        *(COSTS[name](some["cost"]) if some else "" for name in shown),
                    ]
                )
    header = ["", "Random † WA", "Random † UA", "Unseen WA", "Unseen UA", "Paper † WA", "Preset", *shown]
    caption = "Percent, over the pooled predictions, ± the standard deviation over folds."
    yield markdown(Table("Every recipe on the same folds", caption, header, cells))
    for corpus, title in CORPORA.items():
        rows = rows_of("comparison", corpus)
        yield f"Run on {title}:\n\n{extent(rows) or NOT_RUN}"
        if (table := tests(rows)).rows:
            yield markdown(table)

    cells = []
    for study in map(load_study, PAPERS):
        for corpus in (corpus for corpus in CORPORA if corpus in study.published):
            (variant, wa), rows = headline(study, corpus), rows_of(study.name, corpus)
            found = (find(rows, name, "random") for name in (variant, "tuned", "default"))
            ours = (score(row, "wa") if row else "" for row in found)
            cells.append(
                [f"[{study.name}](papers/{study.name}.md) ({variant})", CORPORA[corpus], f"{wa:.1f}", *ours]
            )
    header = ["Recipe", "Corpus", "Paper †", "Ours †", "Tuned †", "The default recipe †"]
    yield markdown(
        Table(
            "Under each paper's own protocol",
            "WA on the paper's subset; its page gives the folds.",
            header,
            cells,
        )
    )


def page(study: Study) -> Iterator[str]:
    for corpus in sorted(path.stem for path in (RESULTS / study.name).glob("*.json")):
        rows, names = rows_of(study.name, corpus), [variant.name for variant in study.variants]
        done = [name for name in names if find(rows, name)]
        yield f"### {CORPORA.get(corpus, corpus)}\n\n{extent(rows)}" + (
            f"- {NOT_RUN}: {', '.join(name for name in names if name not in done)}\n" * (done != names)
        )
        yield from map(markdown, main_tables(study, corpus, rows, done))


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    written = {}
    for name in STUDIES:
        path = ROOT / "docs" / (f"papers/{name}.md" if name in PAPERS else "papers.md")
        before, _, rest = read_text(path).partition(BEGIN)
        parts = page(load_study(name)) if name in PAPERS else overview()
        written[path] = "\n".join([before + BEGIN, *parts, END + rest.partition(END)[2]])
    return written


if __name__ == "__main__":
    for results in sys.argv[1:]:
        file(Path(results))
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
