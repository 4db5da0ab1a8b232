# What saveRDS() may write of an object: Python's saved file, and the formula. The user's table,
# and whatever else could hold a part of it, is kept beside the object for this session alone.

# R writes nothing of a weak reference's value, which lives for as long as `holder` does. The value
# is an environment because R would copy a list.
unsaved <- function(parts) {
  holder <- new.env(parent = emptyenv())
  holder$reference <- rlang::new_weakref(holder, list2env(parts, parent = emptyenv()))
  holder
}

# NULL once the object has been saved and read. Version 0.1.0 made no `holder`.
unsaved_parts <- function(holder) if (!is.null(holder)) rlang::wref_value(holder$reference)

# A factor keeps only those levels that Python's file holds, and haven's value labels go.
saved_labels <- function(labels, columns, roles, left_out) {
  if (is.null(roles$treatment)) {
    return(NULL) # a representation's and a trial's tables show no column of the user's
  }
  for (name in names(labels)) {
    like <- labels[[name]]
    attr(like, "label") <- NULL
    if (is.factor(like) && name %in% c(roles$id, roles$treatment, roles$covariates)) {
      codes <- as.integer(columns[[name]])
      if (length(left_out) && !name %in% roles$id) codes <- codes[-left_out]
      attr(like, "levels") <- levels(like)[sort(unique(codes))]
    } else if (inherits(like, c("factor", "haven_labelled"))) {
      like <- NULL
    }
    labels[[name]] <- like
  }
  labels
}

# An argument such as subset(d, name != "Ann") names people.
saved_call <- function(call) {
  saved <- function(x) {
    plain <- !is.call(x) || deparse1(x[[1]]) %in% c("~", "c", "-", "::", "cf_geometry")
    if (plain) x else quote(`<value>`)
  }
  if (!is.null(call)) as.call(c(call[[1]], lapply(as.list(call)[-1], saved)))
}

saved_formula <- function(formula) {
  if (!is.null(formula)) {
    scope <- list2env(saved_scope(as.list(environment(formula))), parent = globalenv())
    structure(without_source(formula[seq_along(formula)]), class = "formula", .Environment = scope)
  }
}

saved_reader <- function(reader) {
  for (part in intersect(c("recipe", "optional"), names(reader))) {
    if (!is.null(reader[[part]])) reader[[part]] <- lapply(reader[[part]], saved_term)
  }
  reader
}

saved_term <- function(term) {
  # Crossed categories give one column, whose levels need not be known beforehand.
  categories <- all(vapply(term, function(variable) !is.null(variable$levels), NA))
  lapply(term, function(variable) {
    scope <- saved_scope(variable$scope)
    variable$lacks <- c(variable$lacks, setdiff(names(variable$scope), names(scope)))
    variable$scope <- scope
    variable$call <- without_source(variable$call)
    if (categories) variable$levels <- character()
    if (!is.null(variable$media)) variable$media$options <- NULL
    variable
  })
}

# A reference to the source holds the text of the whole script.
without_source <- function(x) {
  if (!is.call(x)) {
    return(x)
  }
  parts <- as.list(unclass(x))
  if (identical(parts[[1]], quote(`function`))) parts[4] <- list(NULL)
  as.call(lapply(parts, without_source))
}

most_values <- 100

# The constants and functions among `values`. `callers` are the functions that led here.
saved_scope <- function(values, callers = list()) {
  functions <- lapply(Filter(is.function, values), saved_function, callers)
  c(list(), Filter(is_constant, values), Filter(Negate(is.null), functions))
}

is_constant <- function(x) {
  plain <- is.null(x) || is.atomic(x) ||
    is.list(x) && !is.object(x) && all(vapply(x, is_constant, NA))
  described_by <- attributes(x)[setdiff(names(attributes(x)), "names")]
  plain && length(unlist(x)) <= most_values && all(vapply(described_by, is_constant, NA))
}

# `f` with only those local variables that it names, or NULL if one of them cannot be saved.
saved_function <- function(f, callers) {
  env <- environment(f)
  if (is.null(env) || isNamespace(env) || isS4(f)) {
    return(f)
  }
  if (any(vapply(callers, identical, NA, f))) {
    return(NULL)
  }
  wanted <- suppressWarnings(codetools::findGlobals(f))
  values <- list()
  while (!isNamespace(env) && !any(vapply(shared_envs(), identical, NA, env))) {
    values <- c(values, mget(setdiff(intersect(wanted, names(env)), names(values)), env))
    env <- parent.env(env)
  }
  scope <- saved_scope(values, c(callers, f))
  if (length(scope) == length(values)) {
    parts <- lapply(c(as.list(formals(f)), list(body(f))), without_source)
    as.function(parts, list2env(scope, parent = env))
  }
}

# R writes these by name, without their contents.
shared_envs <- function() list(globalenv(), baseenv(), emptyenv())
