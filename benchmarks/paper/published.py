"""The paper's figures, in the orientation of our tables: a row per method."""

from dataclasses import dataclass

import pandas as pd

LABELS = {
    "pehe_matching": "PEHE",
    "neighbor_error": "Neighbour error",
    "neighbor_error_realized": "Realised neighbour error",
    "effect_difference": "Neighbour CATE difference",
    "oracle_distance": "Oracle distance",
    "cnr": "CNR",
    "cnr_realized": "Realised CNR",
}


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    columns: tuple[str | int | float, ...]
    figures: dict[str, tuple[float | None, ...]]
    undefined: tuple[str, ...] = ()  # rows that the paper prints but never defines
    remark: str = ""

    @property
    def frame(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.figures, "index", float, list(self.columns))


TABLE_2 = Table(
    "Table 2: PEHE by the number of nuisance columns",
    (0, 5, 20, 60, 150),
    {
        "Counterfactual": (0.560, 0.606, 0.669, 0.838, 1.026),
        "DR-learner": (0.548, 0.576, 0.655, 0.906, 1.094),
        "PCA": (0.575, 0.813, 1.287, 1.473, 1.637),
        "Raw": (0.575, 0.854, 1.135, 1.399, 1.589),
    },
)
TABLE_3 = Table(
    "Table 3: forest against counterfactual geometry",
    ("pehe_matching", "neighbor_error", "effect_difference"),
    {
        "Oracle": (0.465, 0.071, 0.174),
        "Distilled, α = 0.25": (1.256, 0.854, 0.380),
        "Counterfactual": (1.444, 1.030, 0.456),
        "Forest's own CATE": (1.676, None, None),
        "Forest proximity": (3.799, 2.971, 0.291),
        "Distilled, forest alone": (4.533, 3.515, 0.313),
    },
    ("Counterfactual geometry→forest", "Tau/orthogonal-score geometry"),
)
TABLE_4 = Table(
    "Table 4: geometries, with errors against realised outcomes",
    ("pehe_matching", "neighbor_error_realized", "cnr_realized"),
    {
        "Oracle": (0.468, 0.368, 0.345),
        "Hybrid": (0.847, None, 0.623),  # from the text of section 6.4
        "MALTS-style": (0.878, 0.673, 0.650),
        "Model-to-Match-style": (0.905, 0.688, 0.665),
        "Counterfactual": (1.500, 1.125, 1.103),
        "Prognostic": (1.565, 1.200, 1.177),
        "Raw": (2.615, 2.048, 2.026),
        "Propensity": (4.475, 3.570, 3.547),
        "Effect": (4.676, 3.727, 3.704),
    },
)
TABLE_5 = Table(
    "Table 5: realised CNR by k",
    (1, 3, 5, 10, 20),
    {
        "Counterfactual": (1.429, 1.174, 1.103, 1.042, 1.010),
        "MALTS-style": (0.856, 0.677, 0.650, 0.655, 0.694),
        "Hybrid": (0.843, 0.657, 0.623, 0.612, 0.633),
        "Oracle": (0.450, 0.366, 0.345, 0.329, 0.320),
    },
)
TABLE_6 = Table(
    "Table 6: IHDP 1 to 5",
    ("PEHE", "ATE error"),
    {"Counterfactual": (1.115, 0.154), "DR-learner": (1.140, 0.303), "Raw": (1.041, 0.119)},
    ("Learned counterfactual metric", "Oracle-trained metric"),
)
TABLE_7 = Table(
    "Table 7: linear outcome models on curved surfaces, k = 1",
    ("oracle_distance", "cnr", "pehe_matching"),
    {
        "Oracle": (0.125, 0.000, 1.009),
        "Hybrid OCC": (0.662, 0.537, 1.145),
        "Denoised OCC": (0.674, 0.549, 1.148),
        "Raw OCC": (1.465, 1.340, 1.189),
        "Counterfactual": (1.586, 1.461, 1.801),
        "Raw": (1.656, 1.531, 1.795),
        "Effect": (2.616, 2.491, 2.602),
    },
)
HIDDEN = Table(
    "Section 6.6: without and with a hidden confounder",
    ("PEHE, without", "ATE error, without", "PEHE, with", "ATE error, with"),
    {"Counterfactual": (0.784, 0.130, 1.795, 1.015)},
)
SWEEP = Table(
    "Section 6.3: Eq. 16 by the weight of an effect coordinate",
    (0, 0.5, 1, 2, 4, 8),
    {},
    remark="The paper gives no figures, and says that both scores rise with the weight.",
)
TABLES = (TABLE_2, TABLE_3, TABLE_4, TABLE_5, TABLE_6, TABLE_7, HIDDEN, SWEEP)
