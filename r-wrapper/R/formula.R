# A recipe turns any table into the columns that a fit saw. It is a list of terms, each with its
# variables: the expression as written, the call that repeats it on new rows, and its sources.

# The formula's terms, with `.` standing for every column but the response's and `leave_out`.
read_formula <- function(formula, data, leave_out = character()) {
  right <- formula[[length(formula)]]
  dot <- NULL
  if ("." %in% all.vars(right)) {
    response <- if (length(formula) == 3) all.vars(formula[[2]])
    dot <- setdiff(names(data), c(response, leave_out))
    if (!length(dot) || anyNA(dot) || !all(nzchar(dot))) {
      refuse("`.` stands for the other columns, but there is none, or one has no name.")
    }
    right <- do.call(substitute, list(right, list(. = call("(", added(lapply(dot, as.name))))))
  }
  parsed <- tryCatch(
    stats::terms(stats::as.formula(call("~", right)), keep.order = TRUE),
    error = function(error) refuse("The formula cannot be read: ", conditionMessage(error), ".")
  )
  expressions <- as.list(attr(parsed, "variables"))[-1]
  if (any(vapply(expressions, is_call_to, NA, c("offset", "|")))) {
    refuse("A formula takes no offset() and no `|`. To match within groups, use exact = ~group.")
  }
  factors <- attr(parsed, "factors")
  terms <- lapply(seq_along(attr(parsed, "term.labels")), function(at) {
    read_term(expressions[factors[, at] > 0], data, environment(formula))
  })
  structure(terms, dot = intersect(dot, sources(terms)))
}

# A balanced sum, which R can walk however many columns there are.
added <- function(names) {
  half <- seq_len(length(names) %/% 2)
  if (length(half)) call("+", added(names[half]), added(names[-half])) else names[[1]]
}

is_call_to <- function(x, names) is.call(x) && sub(".*::", "", deparse1(x[[1]])) %in% names

read_term <- function(expressions, data, env) {
  lapply(expressions, read_variable, data, env, crossed = length(expressions) > 1)
}

sources <- function(terms) {
  as.character(unique(unlist(lapply(unlist(terms, recursive = FALSE), `[[`, "sources"))))
}

read_variable <- function(expression, data, env, crossed) {
  if (is_call_to(expression, names(media_kinds))) {
    return(read_media(expression, data, env, crossed))
  }
  plain <- is.name(expression)
  name <- if (plain) as.character(expression) else deparse1(expression)
  variable <- list(name = name, call = expression, portable = TRUE)
  variable$sources <- if (plain) name else intersect(all.vars(expression), names(data))
  if (!plain) variable$scope <- scope(expression, data, env)
  value <- evaluate(variable, data)
  if (!plain) {
    variable$call <- stats::makepredictcall(value, expression)
    value <- evaluate(variable, data)
    variable$portable <- is_portable(variable, data, value)
  }
  if (crossed && is_label(value)) {
    variable$levels <- sort(unique(enc2utf8(as.character(unlabelled(value)))), method = "radix")
  }
  variable
}

# The constants and functions that an expression names, so that a new R process has them too.
scope <- function(expression, data, env) {
  values <- setdiff(all.vars(expression), names(data))
  absent <- !vapply(values, exists, NA, envir = env)
  if (any(absent) && !any(c("$", "function") %in% all.names(expression))) {
    require_columns(data, values[absent])
  }
  found <- mget(values[!absent], env, inherits = TRUE)
  if (length(outside <- names(found)[vapply(found, NROW, 0) == max(nrow(data), 2)])) {
    refuse(
      quoted(deparse1(expression)), " takes ", quoted(outside), " from outside `data`. ",
      "Name columns alone, and put that one in `data`."
    )
  }
  called <- setdiff(all.names(expression), all.vars(expression))
  functions <- mget(called, env, "function", list(NULL), inherits = TRUE)
  c(found, Filter(function(f) !is.null(f) && !is.primitive(f), functions))
}

require_columns <- function(data, names) {
  if (!all(names %in% names(data)) || any(names %in% names(data)[duplicated(names(data))])) {
    python("require_columns", as.list(utf8(names(data), NULL)), as.list(utf8(names, NULL)))
  }
}

source_columns <- function(variable, data) {
  lapply(stats::setNames(nm = variable$sources), function(name) unlabelled(data[[name]]))
}

evaluate <- function(variable, data) {
  require_columns(data, variable$sources)
  if (is.name(variable$call)) {
    return(data[[variable$name]])
  }
  if (length(variable$lacks)) {
    refuse(
      quoted(variable$name), " needs ", quoted(variable$lacks), ", which was not saved with the ",
      "fit: it is, or uses, more than ", most_values, " values or a table. Fit again, with the ",
      "term as a column of `data` or with its numbers written out."
    )
  }
  value <- tryCatch(
    evaluate_on(variable, source_columns(variable, data)),
    error = function(error) {
      refuse(quoted(variable$name), " cannot be computed: ", conditionMessage(error), ".")
    }
  )
  if (NROW(value) != nrow(data)) {
    refuse(quoted(variable$name), " has ", NROW(value), " values for ", nrow(data), " rows.")
  }
  value
}

evaluate_on <- function(variable, columns) {
  eval(variable$call, columns, list2env(as.list(variable$scope), parent = globalenv()))
}

# I(x - mean(x)) and cut(x, 3) give a row another value in another table.
is_portable <- function(variable, data, value) {
  take <- function(x, rows) if (is.null(dim(x))) x[rows] else x[rows, , drop = FALSE]
  bare <- function(x) if (is.factor(x)) as.character(x) else as.vector(unclass(x))
  columns <- source_columns(variable, data)
  spread <- unique(round(seq(1, nrow(data), length.out = 20)))
  agrees <- function(rows) {
    alone <- tryCatch(
      suppressWarnings(evaluate_on(variable, lapply(columns, take, rows))),
      error = function(error) NULL # as relevel() does when its level is absent
    )
    is.null(alone) || isTRUE(all.equal(bare(alone), bare(take(value, rows))))
  }
  nrow(data) == 0 || all(vapply(c(list(spread), as.list(spread)), agrees, NA))
}

is_label <- function(x) is.factor(x) || is.character(x)

# A matrix gives one column for each of its own.
split_columns <- function(value, name) {
  if (NCOL(value) == 1 && !is.data.frame(value) || inherits(value, "Surv")) {
    return(stats::setNames(list(value), name))
  }
  suffixes <- colnames(value)
  if (is.null(suffixes) || anyDuplicated(suffixes)) suffixes <- seq_len(ncol(value))
  columns <- lapply(seq_len(ncol(value)), function(at) value[, at, drop = TRUE])
  stats::setNames(columns, paste0(name, suffixes))
}

# Categories cross into one category. With a number, each level has a column.
term_columns <- function(term, data) {
  values <- lapply(term, evaluate, data)
  names <- vapply(term, `[[`, "", "name")
  if (!is.null(term[[1]]$media)) {
    return(stats::setNames(values, names))
  }
  if (length(term) == 1) {
    return(split_columns(values[[1]], names))
  }
  values <- lapply(values, unlabelled)
  if (all(vapply(term, function(variable) !is.null(variable$levels), NA))) {
    cells <- do.call(paste, c(lapply(values, as.character), sep = ":"))
    cells[Reduce(`|`, lapply(values, is.na))] <- NA
    return(stats::setNames(list(factor(cells)), paste(names, collapse = ":")))
  }
  Reduce(multiply, Map(numeric_columns, term, values))
}

numeric_columns <- function(variable, value) {
  if (is.null(variable$levels)) {
    if (is_label(value)) refuse("Column ", quoted(variable$name), " held numbers in the fit.")
    return(lapply(split_columns(value, variable$name), as.double))
  }
  codes <- match(as.character(value), variable$levels)
  if (length(unseen <- unique(as.character(value)[is.na(codes) & !is.na(value)]))) {
    refuse(
      "Column ", quoted(variable$name), " holds ", quoted(utils::head(unseen)), ", for which its ",
      "interaction has no column. Leave those rows out."
    )
  }
  columns <- lapply(seq_along(variable$levels), function(at) as.double(codes == at))
  stats::setNames(columns, paste0(variable$name, variable$levels))
}

multiply <- function(left, right) {
  i <- rep(seq_along(left), length(right))
  j <- rep(seq_along(right), each = length(left))
  stats::setNames(Map(`*`, left[i], right[j]), paste(names(left)[i], names(right)[j], sep = ":"))
}

recipe_columns <- function(terms, data) {
  do.call(c, c(list(list()), lapply(unname(terms), term_columns, data)))
}
