# One table, written as text so that R and pandas each read it in their own way.
people_csv <- tempfile(fileext = ".csv")
withr::with_seed(2, {
  n <- 200
  made <- data.frame(
    age = round(rnorm(n, 50, 10) * 4) / 4, visits = rpois(n, 3), smoker = runif(n) < 0.4,
    site = sample(c("south", "north", "NA"), n, TRUE), sex = sample(c("m", "f"), n, TRUE),
    seen = as.Date("2020-01-01") + sample(400, n), code = sample(1000:2000, n),
    arm = sample(c("none", "low", "high"), n, TRUE)
  )
  made$treat <- rbinom(n, 1, plogis(-0.8 + (made$age - 50) / 25))
  made$early <- round((made$age / 10 + made$treat + rnorm(n)) * 64) / 64
  made$y <- round((made$early + made$visits + made$smoker + rnorm(n)) * 64) / 64
  for (name in c("visits", "smoker", "site", "seen")) made[sample(n, 15), name] <- NA
  write.csv(made, people_csv, na = "", row.names = FALSE)
})
people <- read.csv(people_csv, na.strings = "", colClasses = c(seen = "Date"))

# Evaluates Python code in which `d` is that table, with none of the package's conversions.
by_python <- local({
  scope <- NULL
  function(code, setup = "") {
    if (is.null(scope)) {
      scope <<- reticulate::dict(path = people_csv)
      setup <- paste0(
        "import cfmatch as cf, numpy as np, pandas as pd\n",
        "d = pd.read_csv(path, keep_default_na=False, na_values=[''], parse_dates=['seen'],",
        " dtype={'visits': 'Int64', 'smoker': 'boolean'})\n",
        "mixed = ['age', 'visits', 'smoker', 'site', 'seen']\n",
        "usual = dict(treatment='treat', outcome='y', repeats=1)\n", setup
      )
    }
    builtins <- reticulate::import_builtins(convert = FALSE)
    builtins$exec(setup, scope)
    reticulate::py_to_r(builtins$eval(paste0("np.asarray(", code, ").tolist()"), scope))
  }
})

mixed <- treat ~ age + visits + smoker + site + seen

quick_fit <- function(formula = mixed, data = people, outcome = "y", ...) {
  cfmatch(formula, data, outcome, repeats = 1, ...)
}

forget_live_objects <- function() reticulate::import("cfmatch.r.live")$forget()

expect_refusal <- function(code, text) {
  expect_error(code, text, fixed = TRUE, class = "cfmatch_input_error")
}

# Runs `work` in a new R process, which has this copy of the package.
in_new_r <- function(work, args = list(), run = callr::r, ...) {
  path <- getNamespaceInfo("cfmatch", "path")
  environment(work) <- globalenv()
  run(function(path, work, args) {
    if (dir.exists(file.path(path, "Meta"))) {
      library(cfmatch, lib.loc = dirname(path))
    } else {
      pkgload::load_all(path, helpers = FALSE, quiet = TRUE)
    }
    do.call(work, args)
  }, list(path, work, args), ...)
}
