#' Print and summarise
#'
#' `print()` shows the findings in words, and needs no Python. `summary()` adds the call, the
#' covariates that the formula took, and the main tables.
#'
#' @param x,object Any cfmatch object, or its summary.
#' @param digits Significant digits in the tables.
#' @param ... Refused. The words are rounded to suit the standard error; [tidy()] gives every digit.
#' @return `summary()` returns a list of `call`, `text`, `covariates` and `tables`, a named list of
#'   data frames. `print()` returns `x`, invisibly.
#' @examplesIf cfmatch_available()
#' summary(cf_design(am ~ hp + qsec, mtcars))
#' @export
print.cfmatch_object <- function(x, ...) {
  if (!printed_as_part()) refuse_dots(...)
  writeLines(x[["text"]])
  invisible(x)
}

# print(list(fit, pi), digits = 3) hands its options to every element, whichever they are meant for.
printed_as_part <- function() {
  before_generic <- sys.parent() - 2
  before_generic > 0 && any(vapply(
    list(print.default, print.listof), identical, NA, sys.function(before_generic)
  ))
}

#' @export
print.cfmatch_view <- print.cfmatch_object

#' @rdname print.cfmatch_object
#' @export
summary.cfmatch_object <- function(object, ...) {
  refuse_dots(...)
  wanted <- switch(class(object)[1],
    cfmatch = c("estimates", "balance"),
    cfmatch_design = "balance",
    cfmatch_arms = c("contrasts", "means", "balance"),
    cfmatch_trial = "targeting"
  )
  parts <- list(
    call = object[["call"]], text = object[["text"]], covariates = object[["roles"]]$covariates,
    tables = lapply(stats::setNames(nm = wanted), ask, .object = object)
  )
  structure(parts, class = "summary.cfmatch_object")
}

#' @rdname print.cfmatch_object
#' @export
print.summary.cfmatch_object <- function(x, digits = 3, ...) {
  if (!printed_as_part()) refuse_dots(...)
  if (!is.null(x$call)) writeLines(c("Call:", deparse(x$call, nlines = 10), ""))
  writeLines(x$text)
  if (length(x$covariates)) {
    writeLines(c("", strwrap(paste("Covariates:", toString(x$covariates)), exdent = 2)))
  }
  # The text has shown the other tables.
  headings <- c(balance = "Balance of each covariate", targeting = "Effect in each top share")
  for (name in intersect(names(headings), names(x$tables))) {
    table <- x$tables[[name]]
    writeLines(c("", headings[[name]]))
    shown <- !grepl("^(ks_|variance_ratio_|mean_.*_matched)", names(table))
    # One tiny mean would put its whole column in scientific notation.
    means <- startsWith(names(table), "mean_")
    table[means] <- lapply(table[means], function(x) vapply(x, format, "", digits = digits))
    print(table[shown], digits = digits, row.names = FALSE)
  }
  invisible(x)
}
