"""Time and peak memory of the default call on a category with thousands of levels.

python benchmarks/postcodes.py
"""

import resource
import time

from ordinary.processes import sites

import cfmatch

table, roles, _ = sites(seed=0, n=100_000, levels=8000)
start = time.perf_counter()
fit = cfmatch.match(table, **roles)
print(fit, fit.units.head(), sep="\n")
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"The effect is 1. {time.perf_counter() - start:.1f} s and {peak:.2f} GB, with the tables.")
