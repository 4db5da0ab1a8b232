# Values cross as tagged lists, which cfmatch.r.values reads and writes.

# `data` as Python reads it. `reader` has the `recipe` of the computed columns, those of `optional`
# that a table may lack, and the names of the `used` ones. Other columns send their names alone.
pack_table <- function(data, reader, new_rows = FALSE) {
  require_table(data)
  if (length(lost <- setdiff(reader$lost, names(data)))) {
    refuse(
      "The data lack ", quoted(utils::head(lost)), ". A file from cf_save() does not hold the ",
      "formula, so its terms cannot be computed again. Keep the fit with saveRDS(), which holds ",
      "it, or add those columns, computed with the fit's own centres, scales and knots."
    )
  }
  at_hand <- Filter(function(term) all(sources(list(term)) %in% names(data)), reader$optional)
  terms <- unique(c(reader$recipe, at_hand))
  if (new_rows) require_portable(terms)
  computed <- recipe_columns(terms, data)
  for (name in unique(names(computed)[duplicated(names(computed))])) {
    if (length(unique(computed[names(computed) == name])) > 1) {
      refuse("Two different terms give a column ", quoted(name), ". Compute one in `data`.")
    }
  }
  computed <- computed[!duplicated(names(computed))]
  others <- as.list(data)[!names(data) %in% names(computed)]
  columns <- c(computed, others)
  names <- utf8(as.character(ifelse(is.na(names(columns)), "", names(columns))), NULL)
  sent <- seq_along(columns) <= length(computed) | names %in% utf8(as.character(reader$used), NULL)
  packed <- vector("list", length(columns))
  marked <- sent & names(columns) %in% c(reader$media, names(media_of(terms)))
  packed[sent & !marked] <- Map(pack_column, columns[sent & !marked], names[sent & !marked])
  packed[marked] <- Map(pack_cells, columns[marked], names[marked])
  structure(
    list(kind = "table", rows = nrow(data), names = as.list(names), columns = packed),
    columns = stats::setNames(columns[sent], names[sent])
  )
}

prototypes <- function(table) Filter(Negate(is.null), lapply(attr(table, "columns"), prototype))

require_table <- function(data) {
  if (missing(data)) refuse("The data frame is missing. Columns are never taken from elsewhere.")
  if (!is.data.frame(data)) {
    refuse("The data must be a data frame, not a ", class(data)[[1]], ". Use as.data.frame().")
  }
}

require_portable <- function(terms) {
  for (variable in unlist(terms, recursive = FALSE)) {
    if (!variable$portable) {
      refuse(
        quoted(variable$name), " depends on the other rows, so it would mean something else in a ",
        "new table. Fit again with fixed numbers in it, with scale() or poly(), or with a column."
      )
    }
  }
}

pack <- function(x, name = "") {
  if (is.null(x) || inherits(x, "cfmatch_packed")) {
    unclass(x)
  } else if (inherits(x, "python.builtin.object")) {
    list(kind = "python", value = x)
  } else if (inherits(x, "cfmatch_object")) {
    list(kind = "object", key = live_key(x))
  } else if (inherits(x, "cfmatch_geometry")) {
    list(kind = "geometry", name = pack(x$name), options = pack_named(x$options))
  } else if (is.list(x) && !is.object(x)) {
    list(kind = "list", items = lapply(unname(x), pack, name), names = entry_names(x, name))
  } else if (is.atomic(x)) {
    c(pack_column(x, name), list(names = entry_names(x, name)))
  } else {
    refuse("`", name, "` cannot be a ", class(x)[[1]], ". See the help page for what it takes.")
  }
}

# Elsewhere a name is an accident, as on quantile(x, 0.9).
entry_names <- function(x, name) {
  if (name %in% c("caliper", "propensity_model") || is.list(x) && name != "geometries") {
    as.list(utf8(as.character(names(x)), NULL))
  }
}

as_packed <- function(x) structure(x, class = "cfmatch_packed")

# Stays an array in Python, at any length.
as_array <- function(x, name) {
  if (is.null(x)) {
    return(NULL)
  }
  if (is.data.frame(x)) x <- as.matrix(x)
  if (!is.numeric(x) && !is.logical(x)) refuse("`", name, "` must hold numbers.")
  shape <- if (is.null(dim(x))) length(x) else dim(x)
  dim(x) <- NULL
  as_packed(list(kind = "array", column = pack_column(x, name), shape = as.list(shape)))
}

is_named <- function(args) if (is.null(names(args))) logical(length(args)) else nzchar(names(args))

pack_given <- function(args) lapply(unname(args[!is_named(args)]), pack)

pack_named <- function(args) {
  args <- args[is_named(args)]
  if (anyDuplicated(names(args))) {
    refuse("`", names(args)[duplicated(names(args))][[1]], "` is given twice.")
  }
  Map(pack, args, as.character(names(args)))
}

unpack <- function(packed) {
  if (is.null(packed)) {
    return(NULL)
  }
  value <- switch(packed$kind,
    list = lapply(packed$items, unpack),
    table = lapply(packed$columns, unpack_column),
    unpack_column(packed)
  )
  names(value) <- unlist(packed[["names"]])
  if (packed$kind == "table") {
    rows <- unlist(packed$row_names)
    if (is.null(rows)) rows <- .set_row_names(as.integer(packed$rows))
    value <- structure(value, row.names = rows, class = "data.frame")
  }
  if (!is.null(packed[["shape"]])) dim(value) <- unlist(packed$shape)
  value
}

# A function of the Python package, by its path there.
call_python <- function(path, args, notes = NULL) {
  python("call", path, pack_given(args), pack_named(args), as.list(notes))
}

live_key <- function(object) {
  key <- object[["key"]]
  if (!python("holds", key)) python("restore", key, object[["state"]])
  key
}

# Reads the property, or calls the method, `.name` of the Python object. A `.name` such as
# "r.views.glance" is the path of a function, which takes the object first. The dots in these
# names keep a user's `n =` from matching one.
ask <- function(.object, .name, ...) {
  args <- list(...)
  is_table <- vapply(args, is.data.frame, NA)
  if (.name == "by" && !any(is_table) && !is.null(.object[["data"]])) {
    args$data <- .object[["data"]]
    is_table <- vapply(args, is.data.frame, NA)
  }
  rows <- if (any(is_table)) args[is_table][[1]] else .object[["data"]]
  reader <- .object[["reader"]]
  reader$used <- c(reader$used, unlist(Filter(is.character, args)))
  own_rows <- .name == "by" || startsWith(.name, "r.views.")
  tables <- lapply(args[is_table], pack_table, reader, new_rows = !own_rows)
  args[is_table] <- lapply(tables, as_packed)
  reply <- if (grepl(".", .name, fixed = TRUE)) {
    call_python(.name, c(list(.object), args))
  } else {
    python("ask", live_key(.object), .name, pack_given(args), pack_named(args))
  }
  labels <- c(if (length(tables)) prototypes(tables[[1]]), .object[["labels"]])
  restore_labels(unpack(reply), .name, .object[["roles"]], labels, rows)
}

by_row <- c("units", "counterfactuals", "predict", "transform", "surrogate_index")

restore_labels <- function(value, name, roles, labels, rows = NULL) {
  named <- !is.null(rows) && .row_names_info(rows) > 0
  if (name %in% by_row && named && NROW(value) == nrow(rows)) {
    if (is.data.frame(value)) {
      row.names(value) <- attr(rows, "row.names")
    } else {
      names(value) <- row.names(rows)
    }
  }
  if (name == "arms" && !is.null(value)) {
    return(relabel(value, labels[[roles$treatment]]))
  }
  if (is.data.frame(value) && name != "counterfactuals") {
    own <- column_sources(names(value), name, roles)
    for (at in which(own %in% names(labels))) {
      value[[at]] <- relabel(value[[at]], labels[[own[[at]]]])
    }
  }
  value
}

# For each column of an answer, the user's column whose values it holds.
column_sources <- function(columns, name, roles) {
  own <- rep(NA_character_, length(columns))
  if (name == "by") {
    return(replace(own, 1, columns[[1]]))
  }
  arms <- c("arm", "against", "received")
  if (!is.null(roles$treatment)) own[columns %in% arms] <- roles$treatment
  if (!is.null(roles$id)) own[columns %in% c("id", "match_id")] <- roles$id
  if (name == "explain") {
    covariates <- seq_along(columns) > length(columns) - length(roles$covariates)
    own[covariates] <- roles$covariates
  }
  own
}
