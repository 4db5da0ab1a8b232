# Arguments that name columns, as strings or as a one-sided formula.
single_roles <- c("treatment", "outcome", "id", "sampling_weights", "cluster")
column_roles <- c(single_roles, "exact", "categorical", "as_is", "surrogates", "strata")
truth_roles <- c("mu0", "mu1", "y0", "y1")

# Forces `outcome`, whose expression may name columns that only `data` has.
read_outcome <- function(outcome, expression) {
  if (identical(expression, quote(expr = ))) { # nolint: spaces_inside_linter.
    refuse("Name the outcome's column: outcome = \"y\". To match without one, use cf_design().")
  }
  if (is_call_to(expression, "Surv")) refuse_survival()
  outcome <- tryCatch(outcome, error = function(error) {
    refuse("`outcome` failed: ", conditionMessage(error), ". Give a name in quotes, or ~name.")
  })
  if (inherits(outcome, "Surv")) refuse_survival()
  outcome
}

# The arguments with formulas turned into names, and what a table needs to give those columns.
read_roles <- function(args, data) {
  require_table(data)
  if (!all(is_named(args))) refuse("Name each further argument, as in estimand = \"ATE\".")
  terms <- origins <- list()
  for (role in intersect(c(column_roles, truth_roles, "propensity_model"), names(args))) {
    value <- args[[role]]
    if (inherits(value, "formula")) {
      if (length(value) != 2 || "." %in% all.vars(value)) {
        refuse("`", role, "` takes a one-sided formula that names its columns, such as ~x.")
      }
      own <- read_formula(value, data)
      terms <- c(terms, own)
      origins[[role]] <- sources(own)
      args[[role]] <- names(recipe_columns(own, data))
    } else if (is.character(value)) {
      origins[[role]] <- value
    }
    if (role %in% column_roles) require_names(args[[role]], role)
  }
  if (is.numeric(args[["caliper"]]) && is.null(names(args[["caliper"]]))) {
    refuse(
      "`caliper` needs a width for each column, in its own units: caliper = c(age = 5). For a ",
      "width in standard deviations of the score, use `propensity_caliper`."
    )
  }
  for (name in intersect(names(args[["caliper"]]), names(data))) {
    if (inherits(data[[name]], "difftime") && is.numeric(args$caliper[[name]])) {
      width <- as.difftime(args$caliper[[name]], units = units(data[[name]]))
      args$caliper[[name]] <- as.numeric(width, units = "days")
    }
  }
  borrowed <- lapply(args[intersect(c("geometry", "geometries"), names(args))], geometry_reader)
  by_arm <- if (is.list(args[["propensity_model"]])) args[["propensity_model"]]
  named <- Filter(is.character, c(args[setdiff(names(origins), "as_is")], by_arm))
  reader <- list(optional = terms, used = unname(c(unlist(named), names(args[["caliper"]]))))
  list(args = args, origins = origins, reader = Reduce(join_readers, borrowed, reader))
}

require_names <- function(value, role) {
  one <- role %in% single_roles
  if (!is.null(value) && (!is.character(value) || anyNA(value) || one && length(value) != 1)) {
    refuse(
      "`", role, "` takes ", if (one) "one column's name" else "column names", ", as \"x\" or ~x. ",
      "Put the values in `data`."
    )
  }
}

join_readers <- function(first, second) {
  parts <- stats::setNames(nm = c("recipe", "optional", "used", "media", "lost"))
  lapply(parts, function(part) unique(c(first[[part]], second[[part]])))
}

# The columns that a geometry reads for itself.
geometry_reader <- function(x) {
  if (inherits(x, "cfmatch_representation")) {
    require_portable(x[["reader"]]$recipe)
    list(recipe = x[["reader"]]$recipe, used = x[["roles"]]$covariates, media = x[["roles"]]$media)
  } else if (inherits(x, "cfmatch_geometry")) {
    list(used = unlist(Filter(is.character, x$options), use.names = FALSE))
  } else if (is.list(x) && !is.object(x)) {
    Reduce(join_readers, lapply(x, geometry_reader), list())
  }
}

# Reads `response ~ covariates` and the other arguments. The response plays the part `left`.
read_model <- function(formula, data, args, left = "treatment") {
  if (!inherits(formula, "formula") || length(formula) != 3) {
    refuse("`formula` must have two sides: ", left, " ~ x1 + x2.")
  }
  if (length(twice <- intersect(c(left, "covariates"), names(args)))) {
    refuse("The formula names the ", twice[[1]], ". Leave out `", twice[[1]], "`.")
  }
  if (is_call_to(formula[[2]], "Surv") && left == "treatment") refuse_survival()
  response <- formula[-3]
  if (is_call_to(response[[2]], c("+", "-", "*", "/", ":", "^"))) {
    response[[2]] <- call("I", response[[2]])
  }
  args[[left]] <- response
  made <- read_roles(args, data)
  kept_out <- made$origins[c(single_roles, truth_roles, "surrogates")]
  terms <- read_formula(formula, data, unlist(kept_out))
  for (role in c("treatment", "outcome")) refuse_leak(made$origins[[role]], role, terms)
  made$args$covariates <- unique(as.character(names(recipe_columns(terms, data))))
  made$args$covariates <- with_media(made$args$covariates, terms)
  made$reader <- join_readers(list(recipe = terms), made$reader)
  made$args$as_is <- check_sources(made, data)
  if (length(dot <- attr(terms, "dot"))) {
    made$notes <- utf8(paste0("The formula's `.` took ", toString(dot), "."), NULL)
  }
  # Its own environment may hold whole tables, which the fit would keep in memory.
  environment(formula) <- list2env(
    do.call(c, c(list(list()), lapply(unlist(terms, recursive = FALSE), `[[`, "scope"))),
    parent = globalenv()
  )
  c(made, list(formula = formula))
}

# Functions that carry a code for missing, such as 9999, into their result in disguise.
rescalings <- c(
  "(", "+", "-", "*", "/", "^", "I", "scale", "poly", "log", "log1p", "log2", "log10", "sqrt",
  "::", "splines", "ns", "bs"
)

# Has Python check the columns that it sees only rescaled. Returns the rest of `as_is`.
check_sources <- function(made, data) {
  terms <- c(made$reader$recipe, made$reader$optional)
  alone <- vapply(terms, function(term) length(term) == 1 && is.name(term[[1]]$call), NA)
  seen <- c(sources(terms[alone]), made$reader$used)
  rescaled <- Filter(function(variable) {
    written <- if (is.name(variable$call)) variable$call else str2lang(variable$name)
    all(setdiff(all.names(written), all.vars(written)) %in% rescalings)
  }, unlist(terms[!alone], recursive = FALSE))
  as_is <- made$args[["as_is"]]
  hidden <- intersect(setdiff(sources(list(rescaled)), c(seen, as_is)), names(data))
  hidden <- Filter(function(name) is.numeric(data[[name]]) && NCOL(data[[name]]) == 1, hidden)
  if (length(hidden)) {
    columns <- as_packed(pack_table(list2DF(as.list(data)[hidden]), list(used = hidden)))
    call_python("r.bridge.refuse_hidden_codes", list(columns))
  }
  as_is <- setdiff(as_is, setdiff(sources(terms), seen))
  if (length(as_is)) as_is
}

# Python sees only computed columns, so it cannot tell that log(y) comes from y.
refuse_leak <- function(origin, role, terms) {
  if (length(origin) && all(origin %in% sources(terms))) {
    refuse(
      "The covariates use ", quoted(origin), ", which gives the ", role, ". It cannot play both ",
      "parts: take it out of the formula's right side."
    )
  }
}

# Calls `path` on the table, and wraps what it returns.
fit_model <- function(path, made, data, call, keep_data = TRUE, after = list()) {
  table <- pack_table(data, made$reader)
  reply <- call_python(path, c(list(as_packed(table)), after, made$args), made$notes)
  made[c("call", "labels", "columns")] <- list(call, prototypes(table), attr(table, "columns"))
  if (keep_data) made$data <- data
  new_object(reply, made)
}
