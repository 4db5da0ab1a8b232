# `reply` is what the bridge says of a Python object, and `made` is how R came to it.
new_object <- function(reply, made = list()) {
  roles <- lapply(reply$roles, unlist)
  reader <- made$reader
  reader$used <- unique(c(reader$used, roles$used))
  reader$media <- unique(c(reader$media, roles$media))
  # A file keeps a computed term's name, but not the formula that would compute it again.
  computed <- grep("^[[:alnum:]._]+[(:]", roles$covariates, value = TRUE)
  if (is.null(reader$recipe)) reader$lost <- computed
  labels <- saved_labels(made$labels, made$columns, roles, unpack(reply$left_out))
  headline <- unpack(reply$headline)
  for (name in intersect(by_arm, names(headline))) {
    headline[[name]] <- restore_labels(headline[[name]], name, roles, labels)
  }
  data <- made$data
  if (inherits(data, "data.table")) data <- data.table::copy(data) # `:=` would reach it here
  call <- without_values(made$call)
  whole <- list(
    call = call, formula = made$formula, data = data, reader = reader, labels = made$labels
  )
  parts <- list(
    call = saved_call(call), formula = saved_formula(made$formula), data = NULL,
    reader = saved_reader(reader), roles = roles, labels = labels, notes = made$notes,
    tables = unlist(reply$tables), key = reply$key, state = reply$state, session = unsaved(whole)
  )
  structure(c(headline, parts), class = c(reply$class, "cfmatch_object"))
}

by_arm <- c("arms", "contrasts", "coefficients")

# do.call() writes whole tables, Python models and formulas' environments into a call.
without_values <- function(x) {
  if (is.call(x)) {
    as.call(lapply(as.list(unclass(x)), without_values))
  } else if (is.object(x) || is.recursive(x) && !is.pairlist(x) || length(x) > 100) {
    quote(`<value>`)
  } else {
    x
  }
}

# The bytes of a saved file, as an R object.
from_state <- function(state) new_object(python("adopt", state))

#' Parts of a result
#'
#' A result is a list. It holds the headline figures: `estimate`, `std_error`, `conf_int`,
#' `p_value`, `estimand` and `estimator`. Its tables are built when `$` asks for them: `units`,
#' `pairs`, `estimates`, `support` and `geometry_weights`; for several arms also `means` and
#' `counterfactuals`. So are `notes`, the sentences that end its summary. `x$tables` names those
#' that `x` has.
#'
#' Without `id`, the `id` and `match_id` columns are row numbers of `data`. Where the matches
#' use a propensity score, `units` shows it as `score`.
#'
#' @section What saveRDS() writes:
#' What [cf_save()] writes, and the formula. That includes each analysed unit's values in the used
#' columns, so guard the file as you would the table.
#'
#' `x$data`, your data frame with its row names, unused columns and value labels, stays in the R
#' session that made `x`. After [readRDS()], [load()], a knitr cache or a return from a parallel
#' worker, give it as `data` to [cf_matched_data()], [as_matchit()] and [augment()], and to
#' [cf_by()] for a column that the fit did not use.
#'
#' The formula keeps its centres, scales and knots, and the functions and the constants of up to 100
#' values that it names. A term that names a table or a longer vector cannot be computed again.
#'
#' @param x A result, a design or a representation.
#' @param name,i The part.
#' @param exact As for a list.
#' @param pattern What the name must match, when R completes it.
#' @return The part, or `NULL` if there is none of that name.
#' @examplesIf cfmatch_available()
#' plan <- cf_design(am ~ hp, mtcars)
#' head(plan$pairs)
#' @name cfmatch-object
#' @export
`$.cfmatch_object` <- function(x, name) {
  if (!name %in% x[["tables"]]) {
    return(x[[name]])
  }
  if (name == "notes") c(as.character(ask(x, name)), x[["notes"]]) else ask(x, name)
}

#' @rdname cfmatch-object
#' @export
`[[.cfmatch_object` <- function(x, i, exact = TRUE) {
  whole <- unsaved_parts(.subset2(x, "session"))
  if (is.character(i) && isTRUE(i %in% names(whole))) {
    return(whole[[i]])
  }
  part <- .subset2(x, i, exact = exact)
  if (isTRUE(i %in% by_arm)) restore_labels(part, i, x[["roles"]], x[["labels"]]) else part
}

#' @rdname cfmatch-object
#' @exportS3Method utils::.DollarNames
.DollarNames.cfmatch_object <- function(x, pattern = "") { # nolint: object_name_linter.
  inner <- c("reader", "roles", "labels", "notes", "key", "state", "session", "term")
  grep(pattern, c(setdiff(names(x), inner), x[["tables"]]), value = TRUE)
}

require_object <- function(x, class, name, maker) {
  if (!inherits(x, class)) {
    refuse("`", name, "` is a ", class(x)[[1]], ". Give the result of ", maker, ".")
  }
}

#' Exchange results with Python
#'
#' `cf_save()` writes the file that Python's `cfmatch.load()` reads, and `cf_load()` reads one from
#' either language. The file holds no code, and neither your data frame nor the formula: after
#' `cf_load()`, new data needs a column for each computed term, such as `I(age^2)`. Within R, use
#' [saveRDS()], which keeps the formula too: see [cfmatch-object].
#'
#' @param object A result, a design or a representation.
#' @param path The file.
#' @return `cf_save()` returns `path`, invisibly; `cf_load()` returns the object.
#' @examplesIf cfmatch_available()
#' path <- tempfile()
#' cf_save(cf_design(am ~ hp, mtcars), path)
#' cf_load(path)$fingerprint
#' @export
cf_save <- function(object, path) {
  require_object(object, "cfmatch_object", "object", "cfmatch() or another fit")
  python("save", object[["state"]], one_path(path))
  invisible(path)
}

#' @rdname cf_save
#' @export
cf_load <- function(path) new_object(call_python("load", list(one_path(path))))

one_path <- function(path) {
  if (!is.character(path) || length(path) != 1 || is.na(path)) refuse("`path` must be one path.")
  path.expand(path)
}
