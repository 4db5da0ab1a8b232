"""Every public feature's time and peak memory, through Python and R, beside its peer.

    python benchmarks/features.py [--rows 1000 100000] [--widths 20] [--interfaces python]
        [--features call "geometry *"] [--no-peers] [--timeout 600]

Each cell is printed, and added to output/features.csv, as it arrives. Memory is read from Linux's
/proc: `added_mb` is the peak during the cell less the size before it.
"""

import argparse
import os
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import numpy as np
import pandas as pd
from common import OUTPUT
from feature_cells import CELLS, PEERS, PYTHON, R
from grf import LOCAL_RSCRIPT
from r_overhead import PACKAGE

from cfmatch import datasets

WARM_UP_ROWS = 300
MEASURES = ["cpu_s", "wall_s", "added_mb", "peak_mb"]
MOST_GROWTH = {"cpu_s": 12, "added_mb": 11}  # for ten times the rows
NOISE = {"cpu_s": 0.05, "added_mb": 10}  # smaller figures give no ratio worth reading


def write_table(folder: Path, rows: int, width: int) -> list[str]:
    """One table for every feature: it also has three doses, a coin's arms and two surrogates."""
    sample, rng = datasets.nuisance(0, rows, width - 3), np.random.default_rng(1)
    table = sample.table().assign(
        dose=sample.arm * rng.integers(1, 3, rows),
        coin=rng.integers(0, 2, rows),
        s0=sample.mu0 + rng.standard_normal(rows),
        s1=sample.mu1 + rng.standard_normal(rows),
    )
    np.ascontiguousarray(table.to_numpy(float).T).tofile(folder / "table")
    return list(table)


class Worker:
    """A Python or R process that keeps what earlier cells made, so that views share one fit."""

    def __init__(self, interface: str, folder: Path, timeout: float) -> None:
        self.interface, self.folder, self.timeout = interface, folder, timeout
        self.process: subprocess.Popen | None = None
        self.done: dict[str, list[float]] = {}
        self.failed: set[str] = set()  # lines that are not tried twice on one table
        self.reading = ""

    def use(self, names: list[str]) -> None:
        self.reading = f"read({'c' * (self.interface == 'r')}{tuple(names)})"
        self.done.clear()
        self.failed.clear()

    def measure(self, name: str) -> list[float]:
        if self.process is None:
            self._start()
        if not self.done:
            self.done["table"] = self._run(self.reading)
        if name not in self.done:
            cell = (CELLS | PEERS)[name]
            for need in cell.needs:
                self.measure(need)
            self._run("tidy_up()")
            self.done[name] = self._run(getattr(cell, self.interface))
        return self.done[name]

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
        self.process = None
        self.done.clear()

    def _start(self) -> None:
        command = [sys.executable, "-c", PYTHON]
        if self.interface == "r":
            (self.folder / "worker.R").write_text(R)
            command = [shutil.which(LOCAL_RSCRIPT) or "Rscript", "worker.R", str(PACKAGE)]
        pipe, settings = subprocess.PIPE, os.environ | {"RETICULATE_PYTHON": sys.executable}
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, cwd=self.folder, env=settings
        )

    def _megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024e-6

    def _run(self, code: str) -> list[float]:
        if code in self.failed:
            raise ChildProcessError("needs a cell that did not finish")
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # starts the peak afresh
        before, timer = self._megabytes("VmRSS"), Timer(self.timeout, self.process.kill)
        timer.start()
        print(code, file=self.process.stdin, flush=True)
        answer = next((line for line in self.process.stdout if line.startswith("seconds")), None)
        late = timer.finished.is_set()
        timer.cancel()
        if answer is None:
            self.stop()
            self.failed.add(code)
            raise ChildProcessError("timed out" if late else "failed")
        peak = self._megabytes("VmHWM")
        return [*map(float, answer.split()[1:]), peak - before, peak]


def chosen_cells(args: argparse.Namespace) -> list[tuple[str, str]]:
    """Interfaces and names, with each peer after its feature."""

    def named(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in args.features)

    cells = []
    for name, cell in CELLS.items():
        if named(name):
            cells += [(interface, name) for interface in args.interfaces]
        if cell.peer and (named(name) or named(cell.peer)) and not args.no_peers:
            cells.append(("python" if PEERS[cell.peer].python else "r", cell.peer))
    return cells


def print_growth(table: pd.DataFrame) -> None:
    """Names the cells that outgrow the rule, scaled to ten times the rows."""
    for key, cells in table[table.feature.isin(CELLS)].groupby(["interface", "feature", "width"]):
        for measure, most in MOST_GROWTH.items():
            known = cells[cells[measure] >= NOISE[measure]]
            power = np.log(known[measure].astype(float)).diff() / np.log(known.rows).diff()
            for rows, growth in zip(known.rows, 10**power, strict=True):
                if growth > most:
                    print(*key, f"up to {rows:,} rows: {measure} grows {growth:.1f}x, over {most}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000, 100_000, 1_000_000])
    parser.add_argument("--widths", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--interfaces", nargs="+", choices=["python", "r"], default=["python", "r"])
    parser.add_argument("--features", nargs="+", default=["*"], help=", ".join(CELLS))
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--timeout", type=float, default=600, help="wall seconds for each cell")
    args = parser.parse_args()
    if not (cells := chosen_cells(args)):
        parser.error("--features names no feature.")
    OUTPUT.mkdir(exist_ok=True)
    path, found = OUTPUT / "features.csv", []
    with TemporaryDirectory() as place:
        workers = {name: Worker(name, Path(place), args.timeout) for name, _ in cells}
        shapes = [(min(args.widths), WARM_UP_ROWS), *product(args.widths, sorted(args.rows))]
        for turn, (width, rows) in enumerate(shapes):
            names = write_table(Path(place), rows, width)
            for worker in workers.values():
                worker.use(names)
            for interface, name in cells:
                cell = {"interface": interface, "feature": name, "rows": rows, "width": width}
                try:
                    values, status = workers[interface].measure(name), "ok"
                except ChildProcessError as error:
                    values, status = [np.nan] * len(MEASURES), str(error)
                if turn:  # the first shape pays for lazy imports
                    found.append(cell | dict(zip(MEASURES, np.round(values, 3), strict=True)))
                    row = pd.DataFrame(found[-1:]).assign(status=status)
                    row.to_csv(path, mode="a", header=not path.exists(), index=False)
                    print(*row.iloc[0], sep="\t", flush=True)
        for worker in workers.values():
            worker.stop()
    print_growth(pd.DataFrame(found))


if __name__ == "__main__":
    main()
