"""The small-trials paper's figures: means of its 10 draws."""

from dataclasses import dataclass

import pandas as pd

SIZES = (50, 100, 250, 500, 750)
TARGETS = ("index", "outcome")


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    learner: str
    score: str
    figures: dict[str, tuple[float, ...]]  # each size for the index, then each for the outcome

    @property
    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame.from_dict(self.figures, "index")
        return frame.set_axis(pd.MultiIndex.from_product([TARGETS, SIZES]), axis="columns")


# Raw covariates have one row for the outcome, as no index is fitted there.
TABLES = (
    Table(
        "Table 1: normalised PEHE, X-learner",
        "x",
        "pehe",
        {
            "InfoNCE": (1.141, 0.818, 0.587, 0.500, 0.474, 1.167, 0.789, 0.508, 0.395, 0.357),
            "MINE": (1.138, 0.999, 0.841, 0.829, 0.816, 1.167, 0.978, 0.836, 0.818, 0.806),
            "Prediction": (1.141, 1.000, 0.853, 0.833, 0.824, 1.167, 0.789, 0.437, 0.364, 0.329),
            "PLS": (1.145, 0.832, 0.534, 0.485, 0.423, 1.167, 0.809, 0.498, 0.441, 0.393),
            "PCA": (1.159, 1.313, 1.542, 1.529, 1.454, 1.167, 1.314, 1.564, 1.551, 1.469),
            "ICA": (1.156, 1.286, 1.498, 1.494, 1.424, 1.167, 1.299, 1.517, 1.516, 1.447),
            "Autoencoder": (1.158, 1.260, 1.414, 1.411, 1.400, 1.167, 1.257, 1.434, 1.429, 1.413),
            "Raw, h(X)": (1.053, 1.177, 1.091, 1.068, 1.038, 1.167, 1.134, 0.997, 0.892, 0.813),
            "Raw, h(X, S)": (1.149, 1.109, 0.976, 0.861, 0.816),
        },
    ),
    Table(
        "Table 2: policy value of the top 20%, X-learner",
        "x",
        "policy",
        {
            "InfoNCE": (-0.006, 0.611, 0.851, 0.890, 0.911, 0.012, 0.659, 0.881, 0.931, 0.944),
            "MINE": (-0.117, 0.451, 0.594, 0.590, 0.613, 0.084, 0.496, 0.611, 0.610, 0.634),
            "Prediction": (-0.075, 0.321, 0.632, 0.709, 0.773, 0.060, 0.691, 0.908, 0.928, 0.950),
            "PLS": (-0.144, 0.618, 0.858, 0.894, 0.915, 0.072, 0.637, 0.872, 0.902, 0.923),
            "PCA": (-0.032, 0.055, 0.076, 0.086, 0.101, -0.031, 0.049, 0.080, 0.088, 0.120),
            "ICA": (-0.008, 0.079, 0.118, 0.117, 0.135, 0.021, 0.085, 0.135, 0.114, 0.135),
            "Autoencoder": (-0.015, 0.020, 0.141, 0.148, 0.142, -0.180, 0.015, 0.142, 0.161, 0.134),
            "Raw, h(X)": (-0.120, -0.049, 0.043, 0.000, 0.024, -0.020, 0.348, 0.533, 0.611, 0.684),
            "Raw, h(X, S)": (-0.131, 0.354, 0.519, 0.617, 0.668),
        },
    ),
    Table(
        "Table 3: normalised PEHE, DML",
        "dml",
        "pehe",
        {
            "InfoNCE": (1.371, 0.650, 0.486, 0.423, 0.408, 1.326, 0.586, 0.364, 0.274, 0.252),
            "MINE": (1.616, 0.928, 0.822, 0.825, 0.811, 1.598, 0.916, 0.806, 0.791, 0.781),
            "Prediction": (1.776, 0.977, 0.861, 0.837, 0.830, 1.563, 0.550, 0.357, 0.312, 0.291),
            "PLS": (1.919, 0.902, 0.486, 0.387, 0.306, 1.901, 0.911, 0.454, 0.313, 0.238),
            "PCA": (2.188, 1.796, 1.469, 1.271, 1.177, 2.243, 1.806, 1.487, 1.296, 1.180),
            "ICA": (2.097, 1.752, 1.521, 1.295, 1.189, 2.151, 1.776, 1.546, 1.321, 1.205),
            "Autoencoder": (2.254, 1.750, 1.333, 1.185, 1.163, 2.285, 1.753, 1.360, 1.191, 1.173),
            "Raw, h(X)": (4.047, 3.883, 2.628, 2.001, 1.803, 5.063, 6.094, 4.153, 3.103, 2.787),
            "Raw, h(X, S)": (4.876, 5.886, 4.076, 3.038, 2.720),
        },
    ),
    Table(
        "Table 4: policy value of the top 20%, DML",
        "dml",
        "policy",
        {
            "InfoNCE": (0.371, 0.788, 0.904, 0.936, 0.944, 0.581, 0.849, 0.945, 0.966, 0.976),
            "MINE": (0.136, 0.503, 0.620, 0.595, 0.623, 0.251, 0.540, 0.628, 0.622, 0.638),
            "Prediction": (-0.025, 0.344, 0.585, 0.750, 0.793, 0.388, 0.890, 0.928, 0.944, 0.953),
            "PLS": (0.384, 0.712, 0.879, 0.933, 0.956, 0.426, 0.750, 0.910, 0.948, 0.975),
            "PCA": (0.041, -0.023, 0.028, 0.040, 0.022, 0.084, -0.031, 0.032, 0.034, 0.033),
            "ICA": (0.071, -0.024, -0.006, 0.042, 0.013, 0.080, -0.030, 0.026, 0.030, 0.021),
            "Autoencoder": (0.058, 0.019, 0.043, 0.002, 0.007, 0.066, 0.041, 0.039, 0.015, 0.011),
            "Raw, h(X)": (-0.029, 0.091, 0.026, 0.034, 0.021, 0.266, 0.362, 0.283, 0.345, 0.378),
            "Raw, h(X, S)": (0.248, 0.317, 0.291, 0.358, 0.387),
        },
    ),
)

# The sweeps are published as plots. These are the points that the text gives, all for InfoNCE
# with DML on the index at n = 500: normalised PEHE, then policy value.
SWEEPS = {
    "alpha": {0: (0.423, 0.936), 0.5: (0.549, 0.862), 1: (1.031, 0.041)},
    "delta": {0: (0.423, 0.936), 1: (0.767, 0.665), 2: (0.911, 0.425)},
    "m": {2: (0.961, 0.341), 5: (0.538, 0.940), 10: (0.423, 0.936)},
}


def sweep_frame(sweep: str, score: str) -> pd.DataFrame:
    """Laid out as `Table.frame`, with the sweep's levels in place of the sizes."""
    position = ("pehe", "policy").index(score)
    points = {("index", level): [pair[position]] for level, pair in SWEEPS[sweep].items()}
    return pd.DataFrame(points, index=["InfoNCE"])
