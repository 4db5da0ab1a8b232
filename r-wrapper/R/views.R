#' Look inside a fit
#'
#' * `cf_balance()` gives each covariate's difference between the arms, before and after matching.
#'   It also takes a design, or a fit with several arms.
#' * `cf_explain()` shows one unit, in the first row, beside its neighbours.
#' * `cf_by()` gives the effect within each level of a column, with a test of their difference.
#'   Its column `estimator` says which estimator gave them.
#' * `cf_heterogeneity()` judges, out of fold, whether the predicted effects tell units apart.
#' * `cf_sensitivity()` says how strong a hidden confounder must be to explain the result away.
#'
#' @param object A result of [cfmatch()] or [cf_analyze()].
#' @param id A row's number or name or, if the fit was given `id`, one of its values. A saved fit
#'   holds no row names.
#' @param column A column that was measured before treatment: `"sex"` or `~sex`. It need not be a
#'   covariate. Numbers with many values are cut into quartiles.
#' @param data The same units in any order, for a column that the fit's own data lack. A fit from
#'   [readRDS()] or [cf_load()] holds only the columns that it used.
#' @param ... For `cf_balance()`: `squares = TRUE` and `interactions = TRUE` add those terms. For
#'   `cf_heterogeneity()`: `groups`, the number of quantiles. For `cf_sensitivity()`:
#'   `outcome_share` and `treatment_share`, what the confounder explains; `rho`, from -1 to 1, how
#'   its two effects line up; and `benchmarks`, the covariates to compare it with.
#' @return A data frame. `cf_heterogeneity()` and `cf_sensitivity()` give lists of figures and
#'   tables, which print in words.
#' @examplesIf cfmatch_available()
#' cars <- transform(mtcars, engine = factor(vs, labels = c("V", "straight")))
#' fit <- cfmatch(am ~ hp + qsec, cars, outcome = "mpg", geometry = "mahalanobis")
#' cf_balance(fit, squares = TRUE)
#' cf_explain(fit, 1)
#' cf_by(fit, ~engine)
#' cf_sensitivity(fit)
#' cf_heterogeneity(fit, groups = 2)
#' @export
cf_balance <- function(object, ...) {
  require_class(object, c(two_arms, "cfmatch_arms"), "cf_balance()")
  ask(object, "balance", ...)
}

#' @rdname cf_balance
#' @export
cf_explain <- function(object, id) {
  require_class(object, c("cfmatch", "cfmatch_arms"), "cf_explain()")
  ask(object, "explain", id = unit_id(object, id))
}

# Without a column of ids, units go by their row numbers, and `units` shows the row names.
unit_id <- function(object, id) {
  if (!is.null(object[["roles"]]$id) || !is.character(id) || length(id) != 1) {
    return(id)
  }
  row <- match(id, row.names(object[["data"]]))
  if (is.na(row)) {
    refuse(
      "The fit holds no row named ", quoted(id), ". Give a row number, or fit again with the ",
      "column of identifiers as `id`."
    )
  }
  row
}

#' @rdname cf_balance
#' @export
cf_by <- function(object, column, data = NULL) {
  require_class(object, "cfmatch", "cf_by()")
  if (inherits(column, "formula") && length(column) == 2 && is.name(column[[2]])) {
    column <- as.character(column[[2]])
  }
  if (!is.character(column) || length(column) != 1 || is.na(column)) {
    refuse("`column` takes one column's name, as \"x\" or ~x. Put computed groups in `data`.")
  }
  if (is.null(data) && is.null(object[["data"]]) && !column %in% object[["roles"]]$used) {
    refuse(
      "Column ", quoted(column), " was not saved: a saved fit holds only the columns that it ",
      "used. Give the table again: cf_by(fit, ", quoted(column), ", data = data)."
    )
  }
  if (is.null(data)) ask(object, "by", column) else ask(object, "by", column, data = data)
}

#' @rdname cf_balance
#' @export
cf_heterogeneity <- function(object, ...) {
  require_class(object, "cfmatch", "cf_heterogeneity()")
  structure(ask(object, "heterogeneity", ...), class = c("cfmatch_heterogeneity", "cfmatch_view"))
}

#' @rdname cf_balance
#' @export
cf_sensitivity <- function(object, ...) {
  require_class(object, "cfmatch", "cf_sensitivity()")
  structure(ask(object, "sensitivity", ...), class = c("cfmatch_sensitivity", "cfmatch_view"))
}

#' The matched rows of your data
#'
#' A model of these rows takes the matches as fixed. If the outcome shaped them, as it does by
#' default in [cfmatch()], that model's standard errors are wrong, and a warning says so.
#'
#' @param object A result of [cfmatch()], [cf_design()] or [cf_analyze()].
#' @param data The same units in any order, to use in place of the fit's own data. A fit from
#'   [readRDS()] or [cf_load()] needs them.
#' @param by_set Whether to repeat a reused donor in each set that it serves, so that every row has
#'   a set.
#' @param weight,set The names of the added columns.
#' @return The matched rows, with the class, columns and row names that they had. `weight` is added,
#'   and so is the factor `set` without replacement or with `by_set = TRUE`.
#' @examplesIf cfmatch_available()
#' design <- cf_design(am ~ hp + qsec, mtcars, replace = FALSE)
#' head(cf_matched_data(design))
#' @export
cf_matched_data <- function(object, data = NULL, by_set = FALSE, weight = "weight", set = "set") {
  require_class(object, two_arms, "cf_matched_data()")
  is_name <- function(name) is.character(name) && length(name) == 1 && !is.na(name) && nzchar(name)
  if (!is_name(weight) || !is_name(set) || weight == set) {
    refuse("`weight` and `set` must be two different column names.")
  }
  whole <- own_data(object, data)
  found <- ask(object, "r.views.matched_rows", data = data, by_set = by_set)
  added <- stats::setNames(list(found$weight), weight)
  if (!is.null(found$set)) {
    added[[set]] <- factor(found$set)
  } else if (set != "set") {
    refuse("These matches have no sets, because a donor may serve in several. Add by_set = TRUE.")
  }
  advice <- 'Choose other names, as in weight = "match_weight", set = "match_set".'
  with_columns(take_rows(whole, found$row), added, advice)
}

#' Write a report for a reviewer
#'
#' One HTML file that needs no network and prints well.
#'
#' @param object A result or a design.
#' @param path The file to write, ending in `.html`.
#' @param ... `units = TRUE` adds the least supported units beside their neighbours. Without it, the
#'   report holds no identifiers and no rows.
#' @return The path, invisibly.
#' @examplesIf cfmatch_available()
#' cf_report(cf_design(am ~ hp + qsec, mtcars), tempfile(fileext = ".html"))
#' @export
cf_report <- function(object, path, ...) {
  require_class(object, c(with_effects, "cfmatch_design"), "cf_report()")
  ask(object, "r.bridge.report", object[["notes"]], one_path(path), ...)
  invisible(path)
}

#' Use a representation, and rank a trial's units
#'
#' * `cf_transform()` gives the few numbers that carry what each row's covariates say of its
#'   outcomes.
#' * `cf_surrogate_index()` gives the outcome that each row's covariates and surrogates foretell.
#' * `cf_diagnose()` checks whether the history covers a trial, and whether the representation and
#'   the surrogates suffice.
#' * `cf_targeting()` gives the mean effect in each top share of a trial, ranked out of fold.
#'
#' @param object A result of [cf_pretrain()] or, for `cf_targeting()`, of [cf_trial_cate()].
#' @param newdata,trial A data frame with the history's covariates and, where they are needed, its
#'   surrogates.
#' @param ... For `cf_diagnose()`: `treatment`, `treated`, `outcome`, `strata` and `missing`, as in
#'   [cf_trial_cate()], and `history`. The checks by arm need `treatment`. A representation holds no
#'   rows, so `cohort_auc` and the coverages are missing unless `history` gives the data that it was
#'   learned from.
#' @param shares The top shares, above 0 and up to 1; by default each fifth.
#' @return Data frames from `cf_transform()` and `cf_targeting()`, and numeric vectors from
#'   the others.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' draw <- function(n, treat) {
#'   d <- data.frame(x1 = rnorm(n), x2 = rnorm(n), treat = treat)
#'   d$early <- d$x1 + d$treat + rnorm(n)
#'   transform(d, y = early + rnorm(n))
#' }
#' past <- cf_pretrain(y ~ x1 + x2, draw(300, 0), surrogates = ~early, method = "linear")
#' trial <- draw(80, 0:1)
#' head(cf_transform(past, trial))
#' head(cf_surrogate_index(past, trial))
#' cf_diagnose(past, trial, treatment = "treat")
#' cf_targeting(cf_trial_cate(trial, past, treatment = "treat"))
#' @export
cf_transform <- function(object, newdata) {
  require_class(object, "cfmatch_representation", "cf_transform()")
  require_table(newdata)
  ask(object, "transform", newdata)
}

#' @rdname cf_transform
#' @export
cf_surrogate_index <- function(object, newdata) {
  require_class(object, "cfmatch_representation", "cf_surrogate_index()")
  require_table(newdata)
  ask(object, "surrogate_index", newdata)
}

#' @rdname cf_transform
#' @export
cf_diagnose <- function(object, trial, ...) {
  require_class(object, "cfmatch_representation", "cf_diagnose()")
  made <- read_roles(list(...), trial)
  object[["session"]] <- unsaved(list(reader = join_readers(object[["reader"]], made$reader)))
  do.call(ask, c(list(object, "diagnose", trial), made$args))
}

#' @rdname cf_transform
#' @export
cf_targeting <- function(object, shares) {
  require_class(object, "cfmatch_trial", "cf_targeting()")
  if (missing(shares)) ask(object, "targeting") else ask(object, "targeting", shares)
}
