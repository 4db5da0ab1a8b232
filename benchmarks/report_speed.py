"""The time and size of a report on a million rows, from a result that has built no table yet."""

from time import perf_counter

from common import OUTPUT, roles

import cfmatch
from cfmatch.datasets import nuisance

sample = nuisance(0, n=1_000_000, nuisance_dims=7)
fit = cfmatch.match(sample.table(), **roles(sample))
OUTPUT.mkdir(exist_ok=True)

times = [perf_counter()]
for step in (lambda: fit.support, fit.balance, lambda: fit.report(OUTPUT / "million.html")):
    found = step()
    times.append(perf_counter())
print(f"{times[3] - times[0]:.1f} s and {found.stat().st_size / 1e6:.2f} MB, in {found}")
for at, name in enumerate(["Matches and their errors", "Balance", "Sensitivity, plots and page"]):
    print(f"  {name}: {times[at + 1] - times[at]:.1f} s")
