# What the methods share: their checks, and the user's own frame with rows taken or columns added.

two_arms <- c("cfmatch", "cfmatch_design")
with_effects <- c("cfmatch", "cfmatch_arms", "cfmatch_trial")

makers <- c(
  cfmatch = "cfmatch() or cf_analyze()", cfmatch_design = "cf_design()",
  cfmatch_arms = "cf_match_arms()", cfmatch_trial = "cf_trial_cate()",
  cfmatch_representation = "cf_pretrain()"
)

require_class <- function(object, classes, what) {
  if (!inherits(object, classes)) {
    refuse(
      what, " does not apply to a ", class(object)[[1]], ". Give the result of ",
      paste(makers[classes], collapse = " or "), "."
    )
  }
}

# A misspelt `newdata` or `level` would otherwise give another answer in silence. Other packages
# pass some arguments to every model: `.moot` lists the values of those that ask for no change.
refuse_dots <- function(..., .moot = list()) {
  for (at in seq_len(...length())) {
    name <- c(...names()[at], "")[[1]]
    if (is.na(name) || !nzchar(name)) refuse("There is one argument too many. See the help page.")
    if (!name %in% names(.moot)) {
      refuse("There is no argument ", quoted(name), ". See the help page.")
    }
    if (!any(vapply(.moot[[name]], identical, NA, ...elt(at)))) {
      refuse("`", name, "` can only be ", toString(vapply(.moot[[name]], deparse1, "")), " here.")
    }
  }
}

either <- list(TRUE, FALSE)

require_flag <- function(value, name) {
  if (!isTRUE(value) && !isFALSE(value)) refuse("`", name, "` must be TRUE or FALSE.")
}

own_data <- function(object, data) {
  if (is.null(data)) data <- object[["data"]]
  if (is.null(data)) {
    refuse("A fit that was saved, or sent between processes, holds no table. Give it as `data`.")
  }
  require_table(data)
  data
}

# Unlike `[`, this keeps each column's attributes, such as haven's labels.
take_rows <- function(data, rows) {
  taken <- vctrs::vec_slice(data, rows)
  if (inherits(data, "data.table")) {
    attr(taken, "sorted") <- attr(taken, "index") <- NULL # they describe the old rows
  } else if (!inherits(data, "tbl_df")) {
    row.names(taken) <- attr(as.data.frame(data)[rows, 0, drop = FALSE], "row.names")
  }
  taken
}

with_columns <- function(data, added, advice = "Rename it.") {
  if (length(taken <- intersect(names(added), names(data)))) {
    refuse("The data already have a column ", quoted(taken), ". ", advice)
  }
  for (name in names(added)) data[[name]] <- added[[name]]
  if (inherits(data, "data.table")) data.table::copy(data) else data # which readies it for `:=`
}
