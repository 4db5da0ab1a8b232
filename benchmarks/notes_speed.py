"""How much of a match on 10,000 short, distinct notes is spent beyond the pretrained encoder."""

import sys
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import cfmatch
from cfmatch.media import text
from cfmatch.media.pretrained import Pretrained

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from notes import patients

spent: Counter[tuple[str, str]] = Counter()
CLOCKS = {"wall": time.perf_counter, "CPU": time.process_time}


def timed(step, function):
    def run(*given, **options):
        start = {name: clock() for name, clock in CLOCKS.items()}
        found = function(*given, **options)
        spent.update({(step, name): clock() - start[name] for name, clock in CLOCKS.items()})
        return found

    return run


table = patients(10_000)
table["note"] += [f" Seen in room {row}." for row in table.index]
with (
    patch.object(text, "declared_reader", timed("loading", text.declared_reader)),
    patch.object(Pretrained, "run", timed("network", Pretrained.run)),
):
    fit = timed("total", cfmatch.match)(
        table, treatment="treated", outcome="score", covariates=["age", cfmatch.Text("note")]
    )
print(f"{table.note.nunique():,} notes; estimate {fit.estimate:.2f}, of a true 2")
for clock in CLOCKS:
    total, loading, network = (spent[step, clock] for step in ("total", "loading", "network"))
    rest = total - loading - network
    print(
        f"{clock}: {total:.1f} s in all; {loading:.1f} s to load the encoder, {network:.1f} s to "
        f"run it, {rest:.1f} s ({rest / total:.0%}) for everything else"
    )
