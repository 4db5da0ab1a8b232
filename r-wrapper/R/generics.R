#' Effects, intervals and predictions
#'
#' The usual model methods, for the results of [cfmatch()], [cf_analyze()], [cf_match_arms()] and
#' [cf_trial_cate()]. With several arms there is one coefficient for each pair of arms.
#'
#' Intervals use a t distribution whose degrees of freedom follow the effective sample size, so
#' they are a little wider than normal intervals built from `vcov()`. With several arms, `vcov()` is
#' the joint covariance of the contrasts. It is singular, because some are sums of others.
#'
#' A coefficient is named after the estimand that was asked for, such as `ATT`. If a rule or
#' `missing = "drop"` left units out, `object$estimand` says whose effect it is.
#'
#' @param object A cfmatch object.
#' @param parm Names or numbers of coefficients; by default all.
#' @param level The coverage; by default the fit's own.
#' @param joint With several arms, whether the intervals must all hold at once.
#' @param newdata A data frame with the formula's variables. Without it, the fit's own rows are
#'   given, as in `object$units`.
#' @param ... Refused, except `complete` for `coef()` and `vcov()`, and `use.fallback` for
#'   `nobs()`. No coefficient is aliased and the count is exact, so both values give one answer.
#' @return `coef()` gives a named vector, `confint()` and `vcov()` matrices, and `nobs()` the number
#'   of rows analysed. `df.residual()` gives the interval's degrees of freedom; with several arms,
#'   the fewest of any contrast.
#'
#'   `predict()` gives a data frame: `cate` and `status` for two arms; `cate` and
#'   its limits for a trial; for several arms, the `row` number, `mu` and `status` in each `arm` in
#'   turn; and [cf_transform()] for a representation. Do not rely on a row whose status is
#'   `"abstained"`.
#' @examplesIf cfmatch_available()
#' fit <- cfmatch(am ~ hp + qsec, mtcars, outcome = "mpg", geometry = "mahalanobis")
#' coef(fit)
#' confint(fit, level = 0.9)
#' predict(fit, data.frame(hp = 110, qsec = 18))
#' @name cfmatch-methods
#' @importFrom stats coef confint df.residual nobs predict vcov
NULL

# One row an effect, under broom's names. At the fit's own level it needs no Python.
effects_table <- function(object, what, level = NULL) {
  require_class(object, with_effects, what)
  table <- object[["coefficients"]]
  if (!is.null(level)) {
    numbers <- setdiff(names(table), c("arm", "against"))
    table[numbers] <- ask(object, "r.views.coefficients", level)[numbers]
  }
  term <- switch(class(object)[[1]],
    cfmatch = asked_estimand(object),
    cfmatch_arms = paste(table$arm, "-", table$against),
    cfmatch_trial = "ATE"
  )
  cbind(term = term, table)
}

# The same in every fit of one call, whoever was left out, so that fits can be pooled by it.
asked_estimand <- function(object) {
  held <- intersect(c(object[["term"]], object[["estimand"]]), c("ATT", "ATE", "ATC", "ATO"))
  if (length(held)) held[[1]] else ask(object, "r.views.term") # an object of version 0.1.0
}

#' @rdname cfmatch-methods
#' @export
coef.cfmatch_object <- function(object, ...) {
  refuse_dots(..., .moot = list(complete = either))
  table <- effects_table(object, "coef()")
  stats::setNames(table$estimate, table$term)
}

#' @rdname cfmatch-methods
#' @export
confint.cfmatch_object <- function(object, parm, level = NULL, joint = FALSE, ...) {
  refuse_dots(...)
  table <- effects_table(object, "confint()", level)
  require_flag(joint, "joint")
  limits <- as.matrix(table[paste0(if (joint && nrow(table) > 1) "joint" else "conf", sides)])
  if (is.null(level)) level <- object[["facts"]]$conf.level
  tails <- format(50 * (1 + c(-level, level)), trim = TRUE, scientific = FALSE, digits = 3)
  dimnames(limits) <- list(table$term, paste(tails, "%"))
  if (missing(parm)) {
    return(limits)
  }
  tryCatch(limits[parm, , drop = FALSE], error = function(error) {
    refuse("`parm` must be among ", quoted(table$term), ".")
  })
}

sides <- c(".low", ".high")

#' @rdname cfmatch-methods
#' @export
vcov.cfmatch_object <- function(object, ...) {
  refuse_dots(..., .moot = list(complete = either))
  terms <- effects_table(object, "vcov()")$term
  matrix(ask(object, "r.views.covariance"), length(terms), dimnames = list(terms, terms))
}

#' @rdname cfmatch-methods
#' @export
nobs.cfmatch_object <- function(object, ...) {
  refuse_dots(..., .moot = list(use.fallback = either))
  object[["facts"]]$nobs
}

#' @rdname cfmatch-methods
#' @export
df.residual.cfmatch_object <- function(object, ...) {
  refuse_dots(...)
  require_class(object, with_effects, "df.residual()")
  held <- object[["facts"]][["df"]]
  if (is.null(held)) ask(object, "r.views.glance")[["df"]] else held # an object of version 0.1.0
}

#' @rdname cfmatch-methods
#' @export
predict.cfmatch_object <- function(object, newdata = NULL, ...) {
  refuse_dots(...)
  if (inherits(object, "cfmatch_representation")) {
    return(cf_transform(object, newdata))
  }
  require_class(object, with_effects, "predict()")
  if (is.null(newdata)) {
    units <- ask(object, "units")
    found <- units[grepl("^(arm|mu|cate.*|status)$", names(units))]
  } else {
    require_table(newdata)
    found <- ask(object, "predict", newdata)
  }
  if (!inherits(object, "cfmatch_arms")) {
    return(found)
  }
  cbind(row = rep_len(seq_len(nrow(found) / length(object[["arms"]])), nrow(found)), found)
}
