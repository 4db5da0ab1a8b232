#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' Tidy tables, as in broom
#'
#' @section Ratios:
#' The estimate is a difference of means, and not the logarithm of a ratio, so never take its
#' `exp()`. `tidy(fit, exponentiate = TRUE)` gives the risk ratio of `fit$estimates`, which exists
#' for a 0/1 outcome outside a trial. As in broom, `std.error` and `statistic` stay on the log
#' scale. modelsummary takes the `exp()` itself, so give it the logarithm:
#' `modelsummary(fit, measure = "risk_ratio", exponentiate = TRUE)`.
#'
#' @section Multiple imputation:
#' `mice::pool()` takes a list of fits, one for each completed table. `term` is the estimand that
#' was asked for, even where a caliper left out other units in each fit; `glance()` says whose
#' effect each one is. To pool a ratio, give `mice::pool.table()` the rows of
#' `tidy(fit, measure = "risk_ratio")`, with `dfcom = df.residual(fit)`.
#'
#' @param x A cfmatch object.
#' @param conf.int Whether to give the intervals.
#' @param conf.level Their coverage; by default the fit's own.
#' @param exponentiate Whether to give a ratio, and not the difference. See the section Ratios.
#' @param measure `"risk_ratio"` or `"odds_ratio"`, as its logarithm unless `exponentiate = TRUE`.
#'   By default the difference, or the risk ratio with `exponentiate = TRUE`.
#' @param data The rows that were given to the fit, in the same order. A fit from [readRDS()] or
#'   [cf_load()] needs them.
#' @param newdata New rows, to which the columns of `predict()` are added.
#' @param ... Refused, except `effects = "fixed"` and `parametric = TRUE`, which mice gives to every
#'   `tidy()`, and the options that modelsummary passes along.
#' @return `tidy()` gives one row an effect: `term`, `estimate`, `std.error`, `statistic`,
#'   `p.value`, `conf.low` and `conf.high`. Several arms add joint limits and `adj.p.value`. A
#'   ratio has neither, and is named in the column `measure`. A design has no effect, so it gives
#'   the balance of each `term`.
#'
#'   `glance()` gives one row about the whole fit, with its `estimand` and `df.residual`.
#'
#'   `augment()` gives the data, in their own class, and the columns of `x$units` behind a dot:
#'   `.cate`, `.counterfactual`, `.weight`, `.status` and so on. With several arms each name ends
#'   in its arm, as in `.counterfactual_placebo`. A representation adds `.phi0`, `.phi1` and so on.
#' @examplesIf cfmatch_available()
#' fit <- cfmatch(am ~ hp + qsec, mtcars, outcome = "mpg", geometry = "mahalanobis")
#' tidy(fit)
#' glance(fit)
#' head(augment(fit))
#' @export
tidy.cfmatch_object <- function(x, conf.int = TRUE, conf.level = NULL, # nolint: object_name_linter.
                                exponentiate = FALSE, measure = NULL, ...) {
  if (!is_modelsummary(parent.frame())) refuse_dots(..., .moot = passed_by_mice)
  require_flag(conf.int, "conf.int")
  require_flag(exponentiate, "exponentiate")
  if (exponentiate && is.null(measure)) measure <- "risk_ratio"
  if (inherits(x, "cfmatch_design")) {
    if (!missing(conf.int) && conf.int || !is.null(conf.level) || !is.null(measure)) {
      refuse("A design has no effect, so it has no interval and no ratio. Use cf_analyze() first.")
    }
    table <- cf_balance(x)
    return(stats::setNames(table, c("term", chartr("_", ".", names(table)[-1]))))
  }
  table <- effects_table(x, "tidy()", conf.level)
  if (!is.null(measure)) {
    named <- table[intersect(c("term", "arm", "against"), names(table))]
    table <- cbind(named, ask(x, "r.views.ratios", measure, exponentiate, conf.level))
  }
  if (conf.int) table else table[!grepl("[.](low|high)$", names(table))]
}

passed_by_mice <- list(effects = list("fixed"), parametric = list(TRUE))

# modelsummary hands all of its options to tidy(), glance() and the table's maker alike.
is_modelsummary <- function(caller) environmentName(topenv(caller)) == "modelsummary"

#' @rdname tidy.cfmatch_object
#' @export
glance.cfmatch_object <- function(x, ...) {
  if (!is_modelsummary(parent.frame())) refuse_dots(...)
  list2DF(c(x[["facts"]], if (inherits(x, with_effects)) list(df.residual = df.residual(x))))
}

#' @rdname tidy.cfmatch_object
#' @export
augment.cfmatch_object <- function(x, data = NULL, newdata = NULL, ...) {
  refuse_dots(...)
  if (!is.null(data) && !is.null(newdata)) refuse("Give `data` or `newdata`, not both.")
  if (inherits(x, "cfmatch_representation") && is.null(newdata)) newdata <- data
  if (is.null(newdata) && !inherits(x, "cfmatch_representation")) {
    added <- ask(x, "units")
    added <- added[setdiff(names(added), c("id", "treated", "received", "outcome"))]
    data <- own_data(x, data)
    require_own_order(x, data)
  } else {
    added <- predict(x, newdata)
    data <- newdata
  }
  if (inherits(x, "cfmatch_arms")) added <- side_by_side(added)
  if (length(added[[1]]) != nrow(data)) {
    refuse("`data` has ", nrow(data), " rows, and the fit had ", length(added[[1]]), ".")
  }
  with_columns(data, stats::setNames(as.list(added), paste0(".", names(added))))
}

require_own_order <- function(x, data) {
  own <- x[["data"]]
  if (is.null(own)) ask(x, "r.views.require_input_order", data)
  used <- c(sources(x[["reader"]]$recipe), x[["roles"]]$used)
  for (name in Reduce(intersect, list(used, names(own), names(data)))) {
    if (!isTRUE(all.equal(own[[name]], data[[name]], check.attributes = FALSE))) {
      refuse(
        "Column ", quoted(name), " is not as it was in the fit. Give the same rows in the same ",
        "order, or give other rows as `newdata`."
      )
    }
  }
}

side_by_side <- function(table) {
  columns <- setdiff(names(table), c("row", "arm"))
  parts <- lapply(unique(as.character(table$arm)), function(arm) {
    part <- table[as.character(table$arm) == arm, columns, drop = FALSE]
    stats::setNames(as.list(part), paste0(columns, "_", arm))
  })
  unlist(parts, recursive = FALSE)
}
