# `reply` is what the bridge says of a Python object, and `made` is how R came to it.
new_object <- function(reply, made = list()) {
  roles <- lapply(reply$roles, unlist)
  reader <- made$reader
  reader$used <- unique(c(reader$used, roles$used))
  reader$media <- unique(c(reader$media, roles$media))
  # A file keeps a computed term's name, but not the formula that would compute it again.
  computed <- grep("^[[:alnum:]._]+[(:]", roles$covariates, value = TRUE)
  if (is.null(reader$recipe)) reader$lost <- computed
  headline <- unpack(reply$headline)
  for (name in intersect(c("arms", "contrasts", "coefficients"), names(headline))) {
    headline[[name]] <- restore_labels(headline[[name]], name, roles, made$labels)
  }
  data <- made$data
  if (inherits(data, "data.table")) data <- data.table::copy(data) # `:=` would reach it here
  parts <- list(
    call = without_values(made$call), formula = made$formula, data = data, reader = reader,
    roles = roles, labels = made$labels, notes = made$notes, tables = unlist(reply$tables),
    key = reply$key, state = reply$state
  )
  structure(c(headline, parts), class = c(reply$class, "cfmatch_object"))
}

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
#' A result is a plain list, which [saveRDS()] keeps whole. It holds the headline figures:
#' `estimate`, `std_error`, `conf_int`, `p_value` and `estimand`. Its tables are built when `$`
#' asks for them: `units`, `pairs`, `estimates`, `support` and `geometry_weights`; for several arms
#' also `means` and `counterfactuals`. `x$tables` names those that `x` has.
#'
#' Without `id`, the `id` and `match_id` columns are row numbers of `data`.
#'
#' @param x A result, a design or a representation.
#' @param name The part.
#' @param pattern What the name must match, when R completes it.
#' @return The part, or `NULL` if there is none of that name.
#' @examplesIf cfmatch_available()
#' plan <- cf_design(am ~ hp, mtcars)
#' head(plan$pairs)
#' @name cfmatch-object
#' @export
`$.cfmatch_object` <- function(x, name) {
  if (name %in% .subset2(x, "tables")) ask(x, name) else .subset2(x, name)
}

#' @rdname cfmatch-object
#' @exportS3Method utils::.DollarNames
.DollarNames.cfmatch_object <- function(x, pattern = "") { # nolint: object_name_linter.
  inner <- c("reader", "roles", "labels", "notes", "key", "state")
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
#' [saveRDS()], which keeps both.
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
