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
#' @param x A cfmatch object.
#' @param conf.int Whether to give the intervals.
#' @param conf.level Their coverage; by default the fit's own.
#' @param data The rows that were given to the fit, in the same order. A fit from [cf_load()] needs
#'   them.
#' @param newdata New rows, to which the columns of `predict()` are added.
#' @param ... Not used.
#' @return `tidy()` gives one row an effect: `term`, `estimate`, `std.error`, `statistic`,
#'   `p.value`, `conf.low` and `conf.high`. Several arms add joint limits and `adj.p.value`. A
#'   design has no effect, so it gives the balance of each `term`.
#'
#'   `glance()` gives one row about the whole fit.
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
tidy.cfmatch_object <- function(x, conf.int = TRUE, conf.level = NULL, ...) { # nolint: object_name.
  if (inherits(x, "cfmatch_design")) {
    table <- cf_balance(x)
    return(stats::setNames(table, c("term", chartr("_", ".", names(table)[-1]))))
  }
  table <- effects_table(x, "tidy()", conf.level)
  if (conf.int) table else table[!grepl("[.](low|high)$", names(table))]
}

#' @rdname tidy.cfmatch_object
#' @export
glance.cfmatch_object <- function(x, ...) {
  list2DF(x[["facts"]])
}

#' @rdname tidy.cfmatch_object
#' @export
augment.cfmatch_object <- function(x, data = NULL, newdata = NULL, ...) {
  refuse_dots(...)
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
