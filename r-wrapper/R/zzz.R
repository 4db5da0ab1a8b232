# Loading the package starts nothing: Python is found on the first call.
session <- new.env(parent = emptyenv())

bridge <- function() {
  if (is.null(session$bridge)) {
    session$bridge <- start_python()
    if (interactive()) session$bridge$interactive()
  }
  session$bridge
}

start_python <- function() {
  if (!reticulate::py_available()) choose_python()
  tryCatch(reticulate::import("cfmatch.r.bridge"), error = function(error) {
    python <- if (reticulate::py_available()) reticulate::py_exe() else chosen_python()
    not_installed(
      "R is using the Python at ", python, ", where cfmatch does not load (",
      sub("\n.*", "", conditionMessage(error)), ").",
      after = " Then restart R, with RETICULATE_PYTHON unset, and call cfmatch before other Python."
    )
  })
}

chosen_python <- function() Sys.getenv("RETICULATE_PYTHON")

# Left to itself, reticulate would download a Python that lacks cfmatch.
choose_python <- function() {
  if (nzchar(chosen_python())) {
    if (!nzchar(Sys.which(path.expand(chosen_python())))) {
      not_installed(
        "RETICULATE_PYTHON is ", chosen_python(), ", where there is no Python.",
        after = " Then run Sys.unsetenv(\"RETICULATE_PYTHON\")."
      )
    }
  } else if (reticulate::virtualenv_exists("r-cfmatch")) {
    reticulate::use_virtualenv("r-cfmatch", required = TRUE)
  } else {
    not_installed("The Python side of cfmatch is not installed.")
  }
}

not_installed <- function(..., after = "") {
  abort(
    "cfmatch_install_error", ..., "\nRun this once, with the path of a clone of cfmatch or its ",
    "git URL:\n  cfmatch::install_cfmatch(\"path/to/cfmatch\")\n", trimws(after),
    if (nzchar(after)) " ", "Or set RETICULATE_PYTHON to a Python that has cfmatch."
  )
}

#' Is the Python side ready?
#'
#' Starts Python, if [install_cfmatch()] has set it up or `RETICULATE_PYTHON` names one. It installs
#' nothing.
#'
#' @return `TRUE` or `FALSE`.
#' @examples
#' cfmatch_available()
#' @export
cfmatch_available <- function() {
  tryCatch(!is.null(bridge()), cfmatch_install_error = function(error) FALSE)
}
