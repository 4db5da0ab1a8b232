#' Errors and warnings
#'
#' Every error inherits from `cfmatch_error`, and every warning from `cfmatch_warning`.
#'
#' * `cfmatch_input_error`: the data or an argument cannot be used. The message says what to change.
#' * `cfmatch_overlap_error`: too much of the population has no counterpart in the other arm.
#' * `cfmatch_install_error`: Python is not set up. See [install_cfmatch()].
#' * `cfmatch_python_error`: anything else that failed in Python, such as a model that you gave.
#'
#' @examplesIf cfmatch_available()
#' tryCatch(cf_design(cyl ~ wt, mtcars), cfmatch_input_error = conditionMessage)
#' @name cfmatch-conditions
NULL

abort <- function(class, ...) {
  stop(errorCondition(paste0(...), class = unique(c(class, "cfmatch_error"))))
}

refuse <- function(...) abort("cfmatch_input_error", ...)

quoted <- function(names) toString(encodeString(names, quote = "'"))

# Calls a function of cfmatch.r.bridge, and raises here what it raised there.
python <- function(name, ...) {
  reply <- bridge()$run(name, ...)
  for (text in reply[["warnings"]]) warning(warningCondition(text, class = "cfmatch_warning"))
  if (!is.null(reply[["error"]])) abort(reply$error$class, reply$error$message)
  reply[["value"]]
}
