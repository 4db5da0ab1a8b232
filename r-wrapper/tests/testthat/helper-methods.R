# Small fits that the tests of the methods share, each beside the same fit made in Python alone.
study <- withr::with_seed(1, {
  n <- 240
  rows <- data.frame(age = rnorm(n, 50, 10), score = rnorm(n), row.names = paste0("p", seq_len(n)))
  rows$treat <- rbinom(n, 1, plogis(-1 + (rows$age - 50) / 15))
  rows$arm <- factor(sample(c("none", "low", "high"), n, TRUE), c("none", "low", "high"))
  rows$site <- factor(sample(c("south", "north"), n, TRUE), c("south", "north", "unused"))
  rows$seen <- as.Date("2020-01-01") + sample(0:1, n, TRUE)
  rows$early <- rows$score + rows$treat + rnorm(n)
  rows$y <- rows$age / 10 + rows$treat * (1 + rows$score) + rows$early + rnorm(n)
  rows
})

in_python <- function(rows = study, arm = as.character(rows$arm)) {
  rows$arm <- arm
  rownames(rows) <- NULL
  reticulate::r_to_py(rows[c("age", "score", "treat", "arm", "early", "y")])
}

from_python <- function(value) reticulate::py_to_r(value)

shared <- local({
  made <- new.env()
  model <- treat ~ age + score
  both <- list("age", "score")
  cf <- function() reticulate::import("cfmatch", convert = FALSE)
  past <- function() cf_pretrain(y ~ age + score, study, ~early, method = "linear")
  delayedAssign("fit", cfmatch(model, study, outcome = "y", repeats = 1), assign.env = made)
  delayedAssign("design", cf_design(model, study, replace = FALSE), assign.env = made)
  delayedAssign(
    "arms", cf_match_arms(arm ~ age + score, study, outcome = "y", control = "none", repeats = 1),
    assign.env = made
  )
  delayedAssign("history", past(), assign.env = made)
  delayedAssign("trial", cf_trial_cate(study[1:120, ], made$history, "treat"), assign.env = made)
  made$py_fit <- function(...) {
    cf()$match(
      in_python(),
      treatment = "treat", outcome = "y", covariates = both, repeats = 1L, ...
    )
  }
  made$py_arms <- function(...) {
    cf()$match_arms(
      in_python(arm = study$arm),
      treatment = "arm", outcome = "y", covariates = both, control = "none", repeats = 1L, ...
    )
  }
  delayedAssign("py", made$py_fit(level = 0.8), assign.env = made)
  delayedAssign("py_usual", made$py_fit(), assign.env = made)
  delayedAssign(
    "py_history",
    cf()$pretrain(
      in_python(),
      covariates = both, surrogates = list("early"), outcome = "y", method = "linear"
    ),
    assign.env = made
  )
  delayedAssign(
    "py_trial",
    cf()$trial_cate(
      in_python(study[1:120, ]),
      representation = made$py_history, treatment = "treat"
    ),
    assign.env = made
  )
  made
})
