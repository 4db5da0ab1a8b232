"""What `features.py` times: for each feature, one line of Python, one of R, and its peer's."""

from typing import NamedTuple

from cfmatch.geometry import NAMED


class Cell(NamedTuple):
    python: str | None
    r: str | None = None
    needs: tuple[str, ...] = ()  # cells that run first, so that their results are shared
    peer: str | None = None


def _view(python: str, r: str, peer: str | None = None) -> Cell:
    return Cell(python, r, ("call", "units"), peer)


def _design(python: str, r: str, peer: str | None = None) -> Cell:
    return Cell(f"cfmatch.design(data, **blind, {python})", f"cf_design(f, data, {r})", (), peer)


CELLS = {
    "call": Cell(
        "fit = cfmatch.match(data, **roles)", 'fit <- cfmatch(f, data, "outcome")', peer="DoubleML"
    ),
    "units": Cell("fit.units", "fit$units", ("call",)),
    "pairs": _view("fit.pairs", "fit$pairs"),
    "balance": _view("fit.balance()", "cf_balance(fit)"),
    "summary": _view("str(fit)", "capture.output(summary(fit))"),
    "matched_data": _view("fit.matched_data()", "cf_matched_data(fit)"),
    "explain": _view("fit.explain(first)", "cf_explain(fit, which.max(data$treated))"),
    "by": _view("fit.by('x0')", 'cf_by(fit, "x0")'),
    "heterogeneity": _view("fit.heterogeneity()", "cf_heterogeneity(fit)"),
    "sensitivity": _view("fit.sensitivity()", "cf_sensitivity(fit)", "DoubleML sensitivity"),
    "plots": _view(
        "[fit.plot(kind).savefig(io.BytesIO()) for kind in fit._PLOTS if kind != 'unit']",
        'for (kind in c("balance", "overlap", "geometry", "effects", "support", "sensitivity")) '
        "print(plot(fit, kind))",
    ),
    "report": _view("fit.report('report.html')", 'cf_report(fit, "report.html")'),
    "save": _view("fit.save('fit')", 'cf_save(fit, "fit")'),
    "load": Cell("cfmatch.load('fit')", 'cf_load("fit")', ("save",)),
    "predict": _view("fit.predict(data)", "predict(fit, data)", "EconML effect"),
    "design": Cell(
        "plan = cfmatch.design(data, **blind, replace=False)",
        "plan <- cf_design(f, data, replace = FALSE)",
        peer="MatchIt",
    ),
    "analyze": Cell(
        "plan.analyze(data, 'outcome')", 'cf_analyze(plan, data, "outcome")', ("design",)
    ),
    "design optimal": _design(
        "replace=False, method='optimal'", 'replace = FALSE, method = "optimal"'
    ),
    "design euclidean": _design("geometry='euclidean'", 'geometry = "euclidean"', "scikit-learn"),
    "match_arms": Cell(
        "cfmatch.match_arms(data, **roles | {'treatment': 'dose'}, control=0).units",
        'cf_match_arms(update(f, dose ~ .), data, "outcome", control = 0)$units',
    ),
    "compare_geometries": Cell(
        "cfmatch.compare_geometries(data, **roles)", 'cf_compare_geometries(f, data, "outcome")'
    ),
    "pretrain": Cell(
        "rep = cfmatch.pretrain(data, covariates=x, surrogates=['s0', 's1'], outcome='outcome')",
        "learned <- cf_pretrain(update(f, outcome ~ .), data, surrogates = ~ s0 + s1)",
    ),
    "trial_cate": Cell(
        "cfmatch.trial_cate(data, rep, treatment='coin').predict(data)",
        'predict(cf_trial_cate(data, learned, "coin"), data)',
        ("pretrain",),
    ),
    **{
        f"geometry {name}": Cell(
            f"rematch(fit, {name!r})",
            f'cfmatch(f, data, "outcome", geometry = "{name}")',
            ("call",),
        )
        for name in NAMED
    },
}

PEERS = {
    "DoubleML": Cell(
        "from doubleml import DoubleMLData, DoubleMLIRM; "
        "from lightgbm import LGBMClassifier, LGBMRegressor; "
        "quiet = {'verbose': -1, 'n_jobs': 1}; "  # waiting threads would add CPU time
        "irm = DoubleMLIRM(DoubleMLData(data, 'outcome', 'treated', x), "
        "LGBMRegressor(**quiet), LGBMClassifier(**quiet), score='ATTE').fit()"
    ),
    # Ours measures ten covariates as benchmarks; DoubleML refits for each, and is given one.
    "DoubleML sensitivity": Cell(
        "irm.sensitivity_analysis(); irm.sensitivity_benchmark(['x0'])", needs=("DoubleML",)
    ),
    "EconML fit": Cell(
        "from econml.dml import CausalForestDML; few = data.head(10_000); "
        "forest = CausalForestDML(model_y='linear', model_t='linear', random_state=0)"
        ".fit(few.outcome, few.treated, X=few[x])"
    ),
    "EconML effect": Cell("forest.effect(data[x])", needs=("EconML fit",)),
    "MatchIt": Cell(None, "suppressWarnings(MatchIt::matchit(f, data))"),
    "scikit-learn": Cell(
        "from sklearn.neighbors import NearestNeighbors; z = data[x] / data[x].std(); "
        "NearestNeighbors(n_neighbors=1).fit(z[data.treated == 0]).kneighbors(z[data.treated == 1])"
    ),
}

# Each program runs the lines that it reads, and answers each with its CPU and wall seconds.
PYTHON = """
import ctypes, gc, io, os, sys, time, warnings
from dataclasses import replace
import numpy as np, pandas as pd, cfmatch
from cfmatch.results.analysis import Analysis

def read(names):
    global data, x, blind, roles, first
    data = pd.DataFrame(np.fromfile("table").reshape(len(names), -1).T, columns=names, copy=False)
    x, first = [name for name in names if name[0] == "x"], int(data.treated.argmax())
    blind = {"treatment": "treated", "covariates": x}
    roles = blind | {"outcome": "outcome"}

@cfmatch.learn.serial_blas()
def rematch(fit, name):
    old, geometry = fit._analysis, cfmatch.geometry.NAMED[name]
    settings, embedding = replace(old.settings, geometry=geometry), geometry.embed(old.cohort, old.nuisances)
    Analysis(old.cohort, settings, old.nuisances, embedding).matches

def tidy_up():
    gc.collect(); ctypes.CDLL(None).malloc_trim(0)

warnings.simplefilter("ignore")
for line in sys.stdin:
    cpu, wall = sum(os.times()[2:4]) + time.process_time(), time.perf_counter()
    exec(line)
    cpu = sum(os.times()[2:4]) + time.process_time() - cpu
    print("\\nseconds", cpu, time.perf_counter() - wall, flush=True)
"""  # noqa: E501

R = """
pkgload::load_all(commandArgs(TRUE), helpers = FALSE, quiet = TRUE); pdf(NULL)
read <- function(names) {
  values <- readBin("table", "double", file.size("table") / 8)
  data <<- as.data.frame(matrix(values, ncol = length(names), dimnames = list(NULL, names)))
  f <<- reformulate(grep("^x", names, value = TRUE), "treated", env = globalenv())
}
data <- NULL; tidy_up <- gc
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  clock <- system.time(suppressWarnings(eval(parse(text = line))), FALSE)
  cat("\\nseconds", sum(clock[-3]), clock[[3]], "\\n"); flush(stdout())
}
"""
