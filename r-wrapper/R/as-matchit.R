#' Hand a design to MatchIt
#'
#' Makes a `matchit` object of matches that no outcome shaped, for MatchIt's `summary()`,
#' `match_data()` and `get_matches()`, and so for marginaleffects. Matches that were learned from
#' the outcome are refused, because those tools take matches as fixed and their standard errors
#' would be wrong.
#'
#' * With replacement, donors that tie all stay and share the weight, where MatchIt picks one.
#'   `match.matrix` is as wide as the largest tie, and padded with `NA`.
#' * Rows that the analysis left out, for a missing value or a zero weight, are not in the object.
#' * There is no `match.matrix`, and so no `get_matches()`, for the ATE, with sampling weights, or
#'   when it would have over 50 million cells. Use `cf_matched_data(x, by_set = TRUE)`.
#' * `match_data()` gives the weights of [cf_matched_data()], sampling weights included.
#' * MatchIt takes no missing covariate. A factor gets a level for its gaps; of a number with gaps,
#'   `summary()` shows only how often it is missing, so use [cf_balance()].
#' * MatchIt has no ATO, so that is refused.
#'
#' @param x A design, a result of [cf_analyze()], or a result of [cfmatch()] under a geometry that
#'   uses no outcome.
#' @param data The same units in any order, to use in place of the fit's own data: for example,
#'   once the outcomes have been added. A fit from [readRDS()] or [cf_load()] needs them.
#' @return An object of class `matchit`, which carries every column of its rows, as
#'   [cf_matched_data()] does.
#' @examplesIf cfmatch_available() && requireNamespace("MatchIt", quietly = TRUE)
#' m <- as_matchit(cf_design(am ~ hp + qsec, mtcars, replace = FALSE))
#' summary(m)
#' head(MatchIt::match_data(m))
#' @export
as_matchit <- function(x, data = NULL) {
  require_class(x, two_arms, "as_matchit()")
  if (!requireNamespace("MatchIt", quietly = TRUE)) {
    refuse('as_matchit() needs MatchIt. Run install.packages("MatchIt").')
  }
  whole <- own_data(x, data)
  parts <- ask(x, "r.views.matchit", data = data)
  data <- take_rows(whole, parts$row)
  units <- rownames(whole)[parts$row]
  named <- function(values) if (!is.null(values)) stats::setNames(as.vector(values), units)
  covariates <- without_gaps(covariate_frame(x, whole)[parts$row, , drop = FALSE])
  rownames(covariates) <- units
  # MatchIt looks for the call's data in the formula's environment.
  formula <- if (is.null(x[["formula"]])) ~. else x[["formula"]]
  environment(formula) <- list2env(list(.analysed = data), parent = environment(formula))
  fields <- list(
    match.matrix = match_matrix(parts, units),
    subclass = if (!parts$replace) stats::setNames(factor(parts$subclass), units),
    weights = named(parts$weights),
    X = covariates,
    call = call("cf_design", formula = x[["formula"]], data = quote(.analysed)),
    info = matchit_info(parts),
    estimand = parts$estimand,
    formula = formula,
    treat = named(as.integer(parts$treat)),
    distance = named(parts[["distance"]]),
    discarded = named(logical(length(units))),
    s.weights = if (!is.null(parts$s.weights)) structure(named(parts$s.weights), in_ps = TRUE)
  )
  structure(Filter(Negate(is.null), fields), class = "matchit")
}

covariate_frame <- function(x, data) {
  columns <- c(recipe_columns(x[["reader"]]$recipe, data), as.list(data))[x[["roles"]]$covariates]
  names(columns) <- gsub("`", "", names(columns), fixed = TRUE) # MatchIt adds its own
  list2DF(lapply(lapply(columns, unlabelled), function(column) {
    if (is_label(column)) factor(column) else as.vector(unclass(column))
  }))
}

without_gaps <- function(covariates) {
  gaps <- vapply(covariates, anyNA, NA)
  numbers <- gaps & !vapply(covariates, is.factor, NA)
  covariates[gaps & !numbers] <- lapply(covariates[gaps & !numbers], function(column) {
    factor(ifelse(is.na(column), "(missing)", as.character(column)), c(levels(column), "(missing)"))
  })
  if (any(numbers)) {
    text <- paste0(
      "MatchIt takes no missing values, so its summary shows only the share missing of ",
      quoted(names(covariates)[numbers]), ". For the balance of the values, use cf_balance()."
    )
    warning(warningCondition(text, class = "cfmatch_warning"))
    covariates[numbers] <- lapply(covariates[numbers], function(column) as.integer(is.na(column)))
    names(covariates)[numbers] <- paste(names(covariates)[numbers], "(missing)")
  }
  covariates
}

match_matrix <- function(parts, units) {
  if (is.null(parts$heads)) {
    return(NULL)
  }
  place <- sequence(rle(as.vector(parts$query))$lengths)
  donors <- matrix(NA_character_, length(parts$heads), max(place, parts$k))
  donors[cbind(match(parts$query, parts$heads), place)] <- units[parts$donor]
  rownames(donors) <- units[parts$heads]
  donors
}

matchit_info <- function(parts) {
  info <- list(
    method = parts$method, replace = parts$replace, ratio = parts$k, discard = "none",
    mahalanobis = FALSE, distance_is_matrix = FALSE
  )
  link <- if (parts$scale == "logit") "linear.logit" else "logit"
  custom <- structure("user", custom = paste0("cfmatch's ", parts$geometry, " geometry\n"))
  if (parts$logistic) {
    c(info, distance = "glm", link = link)
  } else {
    c(info, list(distance = custom))
  }
}
