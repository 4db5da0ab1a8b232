#' Estimate a treatment's effect by matching
#'
#' Finds each unit's stand-ins in the other arm, and estimates the average effect with its interval.
#' Only the arguments that you give are passed on, so the defaults are those of Python's
#' `cfmatch.match()`.
#'
#' @section Formulas:
#' Terms may use `I()`, `poly()`, `factor()`, interactions, matrix columns and backticked names.
#' `.` stands for every column but the treatment, outcome, id, weights and cluster; the summary
#' lists what it took. Check that list: a column measured after treatment gives a wrong answer.
#'
#' Rows with `NA` in a covariate stay, and are matched on their missingness. A factor is a set of
#' categories, whatever its levels. So is a character column, unless it looks like numbers, dates or
#' identifiers. Dates are numbers. So are haven's labelled numbers, unless `categorical` names them;
#' their user-defined missing values are `NA`. Row names and unused columns have no effect.
#'
#' @section Options:
#' Columns are named as `"x"` or `~x`.
#' \describe{
#'   \item{`treated`}{The treated arm's label, unless the treatment is 0/1 or logical.}
#'   \item{`categorical`}{Numeric covariates that are categories.}
#'   \item{`as_is`}{Columns whose values are real, although they look like a code for missing,
#'     such as 9999, or like yyyymmdd dates. Without it such a column is refused, also inside
#'     `log()`, `scale()`, `poly()` or a spline.}
#'   \item{`id`}{A column of unique identifiers. Without it, ids are row numbers.}
#'   \item{`missing`}{`"drop"` leaves out rows without a treatment or an outcome.}
#'   \item{`estimand`}{`"ATT"`, `"ATE"`, `"ATC"` or `"ATO"`.}
#'   \item{`level`}{The coverage of every interval.}
#'   \item{`estimator`}{`"aipw"`, `"corrected"` or `"matching"`.}
#'   \item{`geometry`}{What makes units close: a name, a [cf_geometry()], or a [cf_pretrain()].}
#'   \item{`k`, `max_k`, `epsilon`}{Neighbours per unit: a number, `"auto"`, or `"bound"` with
#'     `epsilon`, the largest error of the learned distance. The last two take at most `max_k`.}
#'   \item{`abstain`}{`"auto"`, the largest tolerated `rmse`, or `NULL` to answer for every unit.}
#'   \item{`replace`, `method`}{Whether a donor may serve several units. Without replacement,
#'     `method = "optimal"` minimises the total distance.}
#'   \item{`exact`}{Columns on which every pair must agree: `~sex + site`.}
#'   \item{`caliper`}{The largest difference in a pair, in each column's own units: `c(age = 5)`.
#'     For a date or a time, it is in days.}
#'   \item{`propensity_caliper`, `propensity_scale`}{The same for the propensity score, in its
#'     standard deviations, as a `"probability"` or a `"logit"`.}
#'   \item{`sampling_weights`, `cluster`}{A column of weights; a column that groups dependent rows.}
#'   \item{`outcome_model`, `propensity_model`}{A scikit-learn estimator from reticulate. The
#'     propensity may also be a column of known probabilities, or one probability. With
#'     `geometry = "propensity"` or a `propensity_caliper`, the matches use that score.}
#'   \item{`folds`, `repeats`, `seed`}{The cross-fit. [set.seed()] has no effect on it.}
#'   \item{`threads`, `progress`}{The most threads, which changes no number; a progress bar.}
#' }
#'
#' @param formula `treatment ~ covariates`. Covariates must be measured before treatment.
#' @param data A data frame, tibble or data.table. It is never changed.
#' @param outcome A numeric, logical or 0/1 column: `"y"`, `~y` or `~log(y)`. For censored times,
#'   use [cf_design()] and model the matched data.
#' @param ... Options, by name. See the section Options of [cfmatch()].
#' @return An object of class `cfmatch`. See [cfmatch-object] for its parts, and
#'   [cfmatch-conditions] for errors.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' d <- data.frame(age = rnorm(200, 50, 10), sex = gl(2, 100), treat = rbinom(200, 1, 0.4))
#' d$y <- d$age / 10 + 2 * d$treat + rnorm(200)
#' fit <- cfmatch(treat ~ age + sex, d, outcome = "y", exact = ~sex, repeats = 1)
#' fit$estimates
#' @export
cfmatch <- function(formula, data, outcome, ...) {
  outcome <- read_outcome(outcome, substitute(outcome))
  made <- read_model(formula, data, list(outcome = outcome, ...))
  fit_model("match", made, data, match.call())
}

#' Match without the outcome, then analyse
#'
#' `cf_design()` matches without seeing any outcome, so that balance can be checked and the
#' `fingerprint` registered first. `cf_analyze()` estimates the effect on one outcome, and leaves
#' the matches as they are. In a design, `.` takes every other column, outcomes included.
#'
#' @inheritParams cfmatch
#' @param design What `cf_design()` returned.
#' @param data A data frame. For `cf_analyze()` it holds the design's rows, and the outcome.
#' @param ... Options of [cfmatch()], by name. `cf_analyze()` takes `missing`, `as_is`, `level`,
#'   `estimator`, `abstain`, `outcome_model`, `propensity_model`, `folds`, `repeats` and `progress`.
#'   `cf_design()` takes those that shape the matches, `propensity_model` among them, with a
#'   geometry that needs no outcome.
#' @return An object of class `cfmatch_design`; from `cf_analyze()`, one of class `cfmatch`.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' d <- data.frame(age = rnorm(200, 50, 10), treat = rbinom(200, 1, 0.3))
#' plan <- cf_design(treat ~ age, d, replace = FALSE)
#' d$y <- d$age / 10 + 2 * d$treat + rnorm(200)
#' cf_analyze(plan, d, outcome = "y", repeats = 1)$estimate
#' @export
cf_design <- function(formula, data, ...) {
  if ("outcome" %in% ...names()) refuse("A design sees no outcome. Give it to cf_analyze().")
  fit_model("design", read_model(formula, data, list(...)), data, match.call())
}

#' @rdname cf_design
#' @export
cf_analyze <- function(design, data, outcome, ...) {
  require_object(design, "cfmatch_design", "design", "cf_design()")
  made <- read_roles(list(outcome = read_outcome(outcome, substitute(outcome)), ...), data)
  refuse_leak(made$origins$outcome, "outcome", design[["reader"]]$recipe)
  made$args$as_is <- check_sources(made, data)
  made$reader <- join_readers(design[["reader"]], made$reader)
  made[c("formula", "notes")] <- list(design[["formula"]], design[["notes"]])
  fit_model("r.bridge.analyze", made, data, match.call(), after = list(design))
}

#' Match among three or more arms
#'
#' Compares every pair of arms among everyone, and finds each unit's stand-ins in every arm.
#'
#' @inheritParams cfmatch
#' @param control The label of the arm that is subtracted from the others.
#' @param ... Options of [cfmatch()], by name, except those for estimands, geometries and matching
#'   rules. Known probabilities are given by arm: `propensity_model = c(a = 0.5, b = 0.3, c = 0.2)`.
#' @return An object of class `cfmatch_arms`, with `contrasts`, `means`, `units`, `pairs` and
#'   `counterfactuals`.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' d <- data.frame(age = rnorm(240), arm = gl(3, 80, labels = c("placebo", "low", "high")))
#' d$y <- d$age + as.integer(d$arm) + rnorm(240)
#' cf_match_arms(arm ~ age, d, outcome = "y", control = "placebo", repeats = 1)$contrasts
#' @export
cf_match_arms <- function(formula, data, outcome, control, ...) {
  if (missing(control)) refuse("Say which arm the others are compared with: control = \"placebo\".")
  outcome <- read_outcome(outcome, substitute(outcome))
  made <- read_model(formula, data, list(outcome = outcome, control = control, ...))
  fit_model("match_arms", made, data, match.call())
}
