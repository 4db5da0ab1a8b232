"""Bias, match quality and coverage when the confounder is hidden in a note, an image or a series.

Each corpus is embedded once, by the default encoder. A seed then draws treatments and outcomes.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import cfmatch

ROWS = 1000
EFFECT = 1.0
SEVERITY = ("minimal", "mild", "moderate", "marked", "severe")
SENTENCES = (
    (
        "Seen in the {} clinic.",
        "cardiology, eye, skin, fracture, diabetes, memory, kidney, dental, hearing, travel",
    ),
    (
        "Works as a {}.",
        "teacher, farmer, pilot, chef, lawyer, plumber, musician, soldier, cashier, scientist",
    ),
    (
        "Spends weekends {}.",
        "fishing, painting, gardening, playing chess, baking bread, at church, watching football",
    ),
    (
        "Recently moved from {}.",
        "Brazil, Japan, Nigeria, Norway, Texas, India, Egypt, Australia, Poland, Peru",
    ),
)


def notes(rng):
    """Templated notes. One word gives the severity; four sentences are irrelevant."""
    level = rng.integers(len(SEVERITY), size=ROWS)
    values = []
    for each in level:
        parts = [form.format(rng.choice(words.split(", "))) for form, words in SENTENCES]
        values.append(" ".join(rng.permutation([*parts, f"Symptoms are {SEVERITY[each]}."])))
    return cfmatch.Text("column"), values, level


def digits(rng):
    """Real handwritten digits, whose value confounds, in irrelevant colours and places."""
    from sklearn.datasets import load_digits

    source = load_digits()
    rows, values = rng.permutation(len(source.target))[:ROWS], []
    for image in source.images[rows]:
        ink = np.zeros((12, 12, 1))
        top, left = rng.integers(5, size=2)
        ink[top : top + 8, left : left + 8, 0] = image / 16
        paper, pen = rng.uniform(0, 110, 3), rng.uniform(145, 255, 3)
        values.append((paper + ink * (pen - paper)).astype(np.uint8))
    return cfmatch.Image("column"), values, source.target[rows]


def spots(rng):
    """The same pictures, all irrelevant now. What confounds is how bright a spot in a corner is."""
    media, values, _ = digits(rng)
    strength = rng.random(ROWS)
    for image, share in zip(values, strength, strict=True):
        image[:2, :2] = (1 - share) * image[:2, :2] + share * 255
    return media, values, strength


def trajectories(rng):
    """A slight trend confounds, under a large level and a large wave, over 30 to 80 steps."""
    trend, values = rng.normal(size=ROWS), []
    for slope in trend:
        time = np.linspace(-1, 1, rng.integers(30, 81))
        wave = rng.uniform(0, 3) * np.sin(rng.uniform(15, 30) * time + rng.uniform(0, 2 * np.pi))
        noise = rng.normal(0, 0.3, len(time))
        values.append(rng.normal(0, 5) + wave + 0.7 * slope * time + noise)
    return cfmatch.Series("column"), values, trend


def vectors(rng):
    """Ready-made: 20 strong irrelevant directions, one weak confounder, and noise in all 128."""
    axes = np.linalg.qr(rng.normal(size=(128, 21)))[0]
    factors = rng.normal(size=(ROWS, 21))
    values = factors * np.r_[np.linspace(6, 2, 20), 1] @ axes.T + rng.normal(0, 0.05, (ROWS, 128))
    return cfmatch.Text("column"), list(values), factors[:, -1]


DESIGNS = {
    "text": notes,
    "digits": digits,
    "spots": spots,
    "series": trajectories,
    "vectors": vectors,
}


def corpus(name, folder):
    media, values, hidden = DESIGNS[name](np.random.default_rng(0))
    path = folder and Path(folder) / f"{name}.npy"
    if path and path.exists():
        return np.load(path), hidden
    found = media.embed(pd.Series(values, name="column"))
    if path:
        np.save(path, found.distinct[found.codes])
    return found.distinct[found.codes], hidden


def measure(embedded, hidden, seed, baselines):
    rng = np.random.default_rng([1, seed])
    hidden, age = (hidden - hidden.mean()) / hidden.std(), rng.normal(size=ROWS)
    arm = rng.random(ROWS) < 1 / (1 + np.exp(0.4 - hidden - 0.3 * age))
    mu0 = 2 * hidden + 0.5 * age
    mu1 = mu0 + EFFECT + 0.5 * hidden
    y = np.where(arm, mu1, mu0) + rng.normal(size=ROWS)
    table = pd.DataFrame({"arm": arm, "y": y, "age": age, "column": list(embedded)})
    truth, both = (mu1 - mu0)[arm].mean(), ["age", cfmatch.Text("column")]

    def fit(covariates, **options):
        return cfmatch.match(
            table, treatment="arm", outcome="y", covariates=covariates, k=5, seed=seed, **options
        )

    def cnr(result):
        return cfmatch.evaluate(result, mu0=mu0, mu1=mu1)["cnr"]

    learned = fit(both, repeats=1)
    row = {
        "bias": learned.estimate - truth,
        "std_error": learned.std_error,
        "covered": learned.conf_int[0] <= truth <= learned.conf_int[1],
    }
    if baselines:
        row["bias_ignoring"] = fit(["age"], repeats=1).estimate - truth
        raw = fit([cfmatch.Text("column")], geometry="euclidean", folds=3, repeats=1)
        row |= {"cnr": cnr(learned), "cnr_raw": cnr(raw)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="+", choices=DESIGNS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", help="a folder in which to keep the vectors between runs")
    given = parser.parse_args()
    warnings.simplefilter("ignore", cfmatch.CfmatchWarning)
    for name in given.designs:
        rows = []
        fixed = None if name == "vectors" else corpus(name, given.keep)
        for seed in range(given.seeds):
            if fixed is None:  # cheap enough to draw afresh, as coverage asks
                _, values, hidden = vectors(np.random.default_rng([2, seed]))
            rows.append(measure(*(fixed or (np.array(values), hidden)), seed, bool(fixed)))
        table = pd.DataFrame(rows, dtype=float)
        print(name, table.agg(["mean", "sem"]).round(3), sep="\n", flush=True)


if __name__ == "__main__":
    main()
