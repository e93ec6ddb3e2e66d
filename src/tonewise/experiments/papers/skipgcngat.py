"""SkipGCNGAT's ablations (Tables 6 and 7), and its sweeps of depth (Figure 6) and heads (Table 4)."""

from tonewise.evaluation.report import Chart
from tonewise.experiments.papers.charts import make_sweep_plotter
from tonewise.experiments.papers.study import DEFAULT_VARIANT, Study, Variant

ABLATIONS: dict[str, dict[str, int]] = {
    "no-skips": {"skips": False},
    "no-gat": {"gat_layers": 0},
    "two-gat": {"gat_layers": 2},
    "no-merge": {"merge": False},
    **{f"depth-{depth}": {"depth": depth} for depth in range(1, 7)},
    **{f"depth-{depth}-no-skips": {"depth": depth, "skips": False} for depth in range(1, 7)},
    **{f"heads-{heads}": {"heads": heads} for heads in range(1, 6)},
}

STUDY = Study(
    name="skipgcngat",
    variants=[
        Variant("full"),
        *(Variant(name, settings, reference="full") for name, settings in ABLATIONS.items()),
        DEFAULT_VARIANT,
    ],
    subsets={"iemocap": "4class-no-excited", "msp-improv": "4class"},
    published={
        "iemocap": {
            "full": (67.37, 65.61),
            "no-skips": (61.25, 58.28),
            "no-gat": (66.08, 64.67),
            "two-gat": (46.36, 43.28),
            "no-merge": (66.12, 64.21),
        },
        "msp-improv": {
            "full": (58.96, 57.33),
            "no-skips": (53.82, 51.83),
            "no-gat": (57.84, 57.01),
            "two-gat": (39.46, 36.26),
            "no-merge": (57.35, 56.47),
        },
    },
    charts=[
        Chart(
            "Depth",
            "Layers in each SkipGCN module.",
            make_sweep_plotter("depth", series_settings=("skips",)),
            single_column=False,
        )
    ],
)
