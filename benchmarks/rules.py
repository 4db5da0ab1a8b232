"""CPU seconds of the search under rules and of greedy matching, on easy and hard shapes."""

import time

import numpy as np

from cfmatch.kernels import Eligibility, greedy, search

# The name, rows, columns, and what differs from Gaussian points of which 30% are queries.
CASES = [
    ("Plain", 1_000_000, 1, {}),
    ("Scarce donors", 1_000_000, 1, {"share": 0.9}),
    ("Poor overlap", 1_000_000, 1, {"shift": 4.0}),
    ("10,000 strata", 1_000_000, 1, {"strata": 10_000}),
    ("500,000 strata", 1_000_000, 1, {"strata": 500_000}),
    ("Caliper of 0.001 on another column", 1_000_000, 1, {"width": 0.001}),
    ("32 distinct points", 1_000_000, 5, {"binary": True}),
    ("Poor overlap", 200_000, 2, {"shift": 4.0}),
    ("Plain", 50_000, 10, {}),
    ("Scarce donors", 50_000, 10, {"share": 0.7}),
    ("Poor overlap", 12_500, 10, {"shift": 4.0}),
    ("Poor overlap", 50_000, 10, {"shift": 4.0}),
    ("Caliper of 0.2 on the score", 50_000, 10, {"width": 0.2, "on_score": True}),
]


def problem(n, dim, share=0.3, shift=0.5, strata=1, width=None, on_score=False, binary=False):
    rng = np.random.default_rng(0)
    z, cut = rng.normal(size=(n, dim)), int(share * n)
    z[:cut] += shift / np.sqrt(dim)
    z[:cut] = z[np.argsort(-z[:cut].sum(axis=1))]
    if binary:
        z = (z > 0).astype(float)
    widths = np.array([] if width is None else [width])
    column = z.sum(axis=1) / np.sqrt(dim) if on_score else rng.normal(size=n)
    values = np.repeat(column[:, None], len(widths), axis=1)
    stratum = rng.integers(strata, size=n)
    rules = Eligibility(stratum[:cut], stratum[cut:], values[:cut], values[cut:], widths)
    return z[:cut], z[cut:], rules


def seconds(kernel, queries, donors, rules, **options):
    start = time.process_time()
    kernel(queries, donors, 1, metric="l2", eligible=rules, threads=1, **options)
    return f"{time.process_time() - start:.2f}"


if __name__ == "__main__":
    print("| Shape | Case | `search` | `greedy`, in order | `greedy`, closest first |")
    print("|---|---|---|---|---|")
    for name, n, dim, options in CASES:
        inputs = problem(n, dim, **options)
        times = [seconds(greedy, *inputs, closest_first=first) for first in (False, True)]
        cells = [f"{n:,} × {dim}", name, seconds(search, *inputs), *times]
        print("|", " | ".join(cells), "|", flush=True)
