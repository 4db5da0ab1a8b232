"""Simulated patients whose severity is recorded only in a note. Needs the `text` extra."""

from pathlib import Path

import numpy as np
import pandas as pd

import cfmatch

SYMPTOMS = [
    ["Walks to work with ease.", "Feels well.", "No complaints.", "Breathing is normal."],
    ["Tires on the stairs.", "Mild cough at night.", "Some ankle swelling.", "A little wheezy."],
    ["Breathless at rest.", "Cannot lie flat.", "Gasping, with blue lips.", "Needs oxygen."],
]
ASIDES = [
    ["Retired teacher.", "Drives a bus.", "Works on a farm.", "Runs a bakery.", "Plays the cello."],
    ["Came with a daughter.", "Arrived by taxi.", "Lives alone.", "Has two dogs.", "Moved house."],
    ["Asked about parking.", "Insurance form signed.", "Prefers mornings.", "Address updated."],
]
EFFECT = 2.0


def patients(n: int, seed: int = 0) -> pd.DataFrame:
    """Sicker patients are treated more often, and do worse."""
    rng = np.random.default_rng(seed)
    severity, age = rng.integers(3, size=n), rng.integers(40, 90, n)
    notes = [
        " ".join(rng.permutation([rng.choice(each) for each in [SYMPTOMS[level], *ASIDES]]))
        for level in severity
    ]
    treated = rng.random(n) < np.array([0.15, 0.4, 0.65])[severity]
    score = 70 - 0.1 * age - 4 * severity + EFFECT * treated + rng.normal(0, 2, n)
    return pd.DataFrame({"age": age, "note": notes, "treated": treated, "score": score})


if __name__ == "__main__":
    table, roles = patients(1_500), {"treatment": "treated", "outcome": "score"}
    blind = cfmatch.match(table, covariates=["age"], **roles)
    fit = cfmatch.match(table, covariates=["age", cfmatch.Text("note")], **roles)
    print(fit, fit.balance().filter(like="auc").dropna().round(2), sep="\n\n")

    print(f"\nThe true effect is {EFFECT}.")
    for name, result in {"Age alone": blind, "Age and the note": fit}.items():
        low, high = result.conf_int
        print(f"{name}: {result.estimate:.2f} ({low:.2f} to {high:.2f})")

    unit = table.index[table.treated & table.note.str.contains("oxygen")][0]
    print(f"\n{fit.explain(unit)[['role', 'age', 'note']].head(6).to_string()}")

    (output := Path(__file__).parent / "output").mkdir(exist_ok=True)
    print(f"\nThe report is in {fit.report(output / 'notes.html', units=True)}")
