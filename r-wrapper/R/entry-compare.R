#' A geometry with settings
#'
#' A geometry says what makes two units close. A name alone, as in `geometry = "mahalanobis"`, takes
#' its defaults.
#'
#' @param name One that learns from outcomes: `"auto"`, `"counterfactual"`, `"hybrid"`, `"stretch"`,
#'   `"occ"`, `"occ_raw"`, `"hybrid_occ"`, `"prognostic"`, `"effect"`, `"forest"`, `"neural"` or
#'   `"distilled"`. Or one that does not: `"euclidean"`, `"mahalanobis"`, `"pca"`, `"autoencoder"`,
#'   `"propensity"`, `"propensity_net"`, or `"coordinates"`, which matches on the given `columns`.
#' @param ... The settings of that class in Python's `cfmatch.geometry`, by name. They are checked
#'   when the geometry is used.
#' @return An object for the `geometry` of [cfmatch()] and [cf_design()].
#' @examples
#' geometry <- cf_geometry("coordinates", columns = "hp")
#' @examplesIf cfmatch_available()
#' cf_design(am ~ hp, mtcars, geometry = geometry)$fingerprint
#' @export
cf_geometry <- function(name, ...) {
  options <- list(...)
  if (!all(is_named(options))) refuse("Name each setting, as in columns = \"score\".")
  structure(list(name = name, options = options), class = "cfmatch_geometry")
}

#' Rank geometries, and score a match against the truth
#'
#' `cf_compare_geometries()` ranks geometries, best first: by regret when the truth is given, and
#' otherwise by placebo matching. `cf_evaluate()` scores one result in a simulation.
#'
#' @inheritParams cfmatch
#' @param ... For `cf_compare_geometries()`: `geometries`, as names or a list of [cf_geometry()];
#'   `k`, the same for all; the truth, as in `cf_evaluate()` or as column names; and the options of
#'   [cfmatch()] other than matching rules.
#' @param fit What [cfmatch()] returned.
#' @param mu0,mu1 Each row's true mean outcome, without and with treatment.
#' @param y0,y1 Each row's realised outcome, without and with treatment, if known.
#' @return A data frame with a row for each geometry; from `cf_evaluate()`, a named vector.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' d <- data.frame(x = rnorm(200), noise = rnorm(200), treat = rbinom(200, 1, 0.4))
#' d$y <- d$x + d$treat + rnorm(200)
#' cf_compare_geometries(treat ~ ., d, "y", geometries = c("prognostic", "euclidean"), repeats = 1)
#' cf_evaluate(cfmatch(treat ~ ., d, "y", repeats = 1), mu0 = d$x, mu1 = d$x + 1)
#' @export
cf_compare_geometries <- function(formula, data, outcome, ...) {
  outcome <- read_outcome(outcome, substitute(outcome))
  made <- read_model(formula, data, list(outcome = outcome, ...))
  args <- made$args
  for (role in intersect(truth_roles, names(args))) {
    if (is.numeric(args[[role]])) args[[role]] <- as_array(args[[role]], role)
  }
  if (inherits(args[["geometries"]], c("cfmatch_geometry", "cfmatch_object"))) {
    args$geometries <- list(args$geometries)
  }
  if (length(made$notes)) message(made$notes)
  unpack(call_python("compare_geometries", c(list(as_packed(pack_table(data, made$reader))), args)))
}

#' @rdname cf_compare_geometries
#' @export
cf_evaluate <- function(fit, mu0, mu1, y0 = NULL, y1 = NULL) {
  require_object(fit, "cfmatch", "fit", "cfmatch()")
  unpack(call_python("evaluate", c(list(fit), arrays(mu0 = mu0, mu1 = mu1, y0 = y0, y1 = y1))))
}

arrays <- function(...) Map(as_array, list(...), ...names())
