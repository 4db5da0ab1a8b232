"""CPU time to turn a result on a million rows and 20 covariates into a file's bytes, and back."""

import time

import numpy as np
import pandas as pd

import cfmatch
from cfmatch.results.saving import dumps, loads

rng = np.random.default_rng(0)
table = pd.DataFrame(rng.standard_normal((1_000_000, 20))).add_prefix("x")
covariates = list(table)
table["t"] = rng.random(len(table)) < 1 / (1 + np.exp(-table.x0 / 2))
table["y"] = table.x0 + table.x1 + table.t + rng.standard_normal(len(table))
result = cfmatch.match(table, treatment="t", outcome="y", covariates=covariates)
for _ in range(3):
    start = time.process_time()
    data = dumps(result)
    middle = time.process_time()
    loads(data)
    end = time.process_time()
    print(f"{len(data) / 1e6:.0f} MB, dumps {middle - start:.2f} s, loads {end - middle:.2f} s")
    del data
