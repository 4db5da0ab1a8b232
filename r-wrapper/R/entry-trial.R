#' Learn from a history, and use it on a small trial
#'
#' `cf_pretrain()` learns from untreated units which combinations of covariates drive their
#' outcomes. `cf_trial_cate()` uses that to estimate a randomised treatment's average effect, and
#' who benefits. A representation holds no rows of the history.
#'
#' @param formula `outcome ~ covariates`, as in [cfmatch()]. `.` leaves out the surrogates.
#' @param history A data frame of units that were never treated.
#' @param surrogates Earlier outcomes: `c("s1", "s2")` or `~s1 + s2`. They may have gaps.
#' @param trial A data frame with the history's covariates, and its surrogates, the outcome or both.
#' @param representation What `cf_pretrain()` returned.
#' @param treatment The column that holds the two arms: `"treat"` or `~treat`.
#' @param ... Options, by name.
#'
#'   For `cf_pretrain()`: `method` (`"auto"`, `"prediction"`, `"infonce"`, `"mine"` and
#'   `"autoencoder"` need the extra `"neural"` of [install_cfmatch()]; `"linear"`, `"pls"`, `"pca"`,
#'   `"ica"` and `"raw"` do not), `dim`, `index` (`"linear"`, `"forest"` or `"covariates"`),
#'   `categorical`, `as_is`, `missing`, `surrogate_weight`, `epochs`, `device`, `seed`, `threads`
#'   and `progress`. A forest holds the history's rows, so it is not saved: use it soon after
#'   fitting.
#'
#'   For `cf_trial_cate()`: `outcome`, if it has another name than in the history; `target`
#'   (`"auto"`, `"outcome"` or `"index"`); `learner` (`"auto"`, `"dml"`, `"x"` or `"dr"`); `strata`,
#'   the columns within which treatment was randomised; `treated`, `as_is`, `missing`, `level` and
#'   `seed`.
#' @return An object of class `cfmatch_representation`, or of class `cfmatch_trial`.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' draw <- function(n, treat) {
#'   d <- data.frame(x1 = rnorm(n), x2 = rnorm(n), treat = treat)
#'   d$early <- d$x1 + d$treat + rnorm(n)
#'   transform(d, y = early + rnorm(n))
#' }
#' past <- cf_pretrain(y ~ x1 + x2, draw(500, 0), surrogates = ~early, method = "linear")
#' cf_trial_cate(draw(80, 0:1), past, treatment = "treat")$conf_int
#' @export
cf_pretrain <- function(formula, history, surrogates, ...) {
  if (missing(surrogates)) refuse("Name the earlier outcomes: surrogates = ~s1 + s2.")
  made <- read_model(formula, history, list(surrogates = surrogates, ...), left = "outcome")
  fit_model("pretrain", made, history, match.call(), keep_data = FALSE)
}

#' @rdname cf_pretrain
#' @export
cf_trial_cate <- function(trial, representation, treatment, ...) {
  require_object(representation, "cfmatch_representation", "representation", "cf_pretrain()")
  if (missing(treatment)) refuse("Name the treatment's column: treatment = \"treat\".")
  made <- read_roles(list(treatment = treatment, ...), trial)
  history <- representation[["reader"]]
  require_portable(c(history$recipe, history$optional))
  made$reader <- join_readers(history, made$reader)
  made$args$as_is <- check_sources(made, trial)
  made$formula <- representation[["formula"]]
  fit_model("trial_cate", made, trial, match.call(), after = list(representation))
}
