#' Match on notes, images and trajectories
#'
#' In a formula, these mark a column as text, pictures or runs of measurements:
#' `treat ~ age + cf_text(note) + cf_image(scan) + cf_series(vitals)`. Each stands alone, not in an
#' interaction. `NA`, `NULL` and empty values are missing.
#'
#' Text and pictures go through a pretrained encoder on this machine, which needs the extra `"text"`
#' or `"image"` of [install_cfmatch()]. Trajectories and ready-made vectors need no extra.
#'
#' @param x For `cf_text()`, a character column. For `cf_image()`, a column of paths, or a list of
#'   raw vectors or of arrays (height by width by channels; doubles from 0 to 1, or integers from 0
#'   to 255). Both also take ready-made vectors, as a list or as the rows of a matrix. For
#'   `cf_series()`, a list of vectors or of matrices (steps by channels) of any length, or a matrix
#'   with a trajectory in each row.
#' @param ... Options, by name: `model`, a name on the Hugging Face hub or a folder; `device`, such
#'   as `"cuda"`; `batch_size`; and `cache`, a folder that keeps the vectors between calls.
#'   `cf_image()` also takes `pixel_range`, the values of black and white, such as `c(0, 4095)`.
#' @return Nothing: they are read from the formula, and calling one is an error.
#' @examplesIf cfmatch_available()
#' set.seed(1)
#' d <- data.frame(age = rnorm(100), treat = rbinom(100, 1, 0.4))
#' d$vitals <- lapply(sample(10:20, 100, TRUE), rnorm)
#' cf_design(treat ~ age + cf_series(vitals), d)
#' @export
cf_text <- function(x, ...) refuse_outside_formula("cf_text")

#' @rdname cf_text
#' @export
cf_image <- function(x, ...) refuse_outside_formula("cf_image")

#' @rdname cf_text
#' @export
cf_series <- function(x) refuse_outside_formula("cf_series")

media_kinds <- c(cf_text = "Text", cf_image = "Image", cf_series = "Series")

refuse_outside_formula <- function(name) {
  refuse(name, "() belongs in a formula, as a term of its own: treat ~ age + ", name, "(x).")
}

# The variable inside the marker, with what Python needs to build the covariate.
read_media <- function(expression, data, env, crossed) {
  marker <- sub(".*::", "", deparse1(expression[[1]]))
  if (crossed) refuse_outside_formula(marker)
  given <- as.list(match.call(cf_text, expression))[-1]
  options <- given[names(given) != "x"]
  if (is.null(given[["x"]]) || !all(is_named(options))) {
    refuse(marker, "() takes one column, and then options by name.")
  }
  variable <- read_variable(given[["x"]], data, env, FALSE)
  options <- c(list(column = variable$name), lapply(options, eval, env))
  variable$media <- list(kind = "media", name = media_kinds[[marker]], options = options)
  variable
}

# The marked columns of a recipe, by name.
media_of <- function(terms) {
  marked <- Filter(function(each) !is.null(each$media), unlist(terms, recursive = FALSE))
  stats::setNames(lapply(marked, `[[`, "media"), vapply(marked, `[[`, "", "name"))
}

# The covariates' names, with the marked ones as Python takes them.
with_media <- function(covariates, terms) {
  media <- media_of(terms)
  if (!length(media)) {
    return(covariates)
  }
  named <- vapply(unlist(terms[lengths(terms) == 1], recursive = FALSE), `[[`, "", "name")
  if (length(twice <- intersect(names(media), named[duplicated(named)]))) {
    refuse("The formula has ", quoted(twice), " twice. After `.`, subtract the bare column.")
  }
  lapply(covariates, function(name) {
    if (!name %in% names(media)) {
      return(name)
    }
    as_packed(replace(media[[name]], "options", list(pack_named(media[[name]]$options))))
  })
}

# A marked column. Its numbers cross as one run of doubles, with the shape of each cell.
pack_cells <- function(x, name) {
  if (is.matrix(x)) x <- lapply(seq_len(nrow(x)), function(row) x[row, ])
  if (!is.list(x)) {
    return(pack_column(if (is.factor(x)) as.character(x) else x, name))
  }
  if (is.data.frame(x)) refuse("Column ", quoted(name), " is a data frame. Use as.matrix().")
  cells <- lapply(unname(unclass(x)), function(cell) {
    if (is.data.frame(cell)) as.matrix(cell) else cell
  })
  is_raw <- vapply(cells, is.raw, NA)
  is_number <- vapply(cells, function(cell) is.numeric(cell) || is.logical(cell), NA)
  if (length(bad <- which(!is_raw & !is_number & lengths(cells) > 0))) {
    refuse("Column ", quoted(name), ", at row ", bad[[1]], ": a list must hold numbers or bytes.")
  }
  describe <- function(cell) {
    if (is.raw(cell)) cell else as.list(if (is.null(dim(cell))) length(cell) else dim(cell))
  }
  list(
    kind = "cells", cells = lapply(cells, describe), whole = as.list(vapply(cells, is.integer, NA)),
    values = array(as.double(unlist(lapply(cells[is_number], as.double))))
  )
}
