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
    return(invisible())
  }
  found <- discovered_python()
  reason <- paste0(found$forced, "")
  # Other packages make optional requests as they load, for Pythons that lack cfmatch.
  unfit <- grepl("required = FALSE", reason, fixed = TRUE) && is.null(found$required_module_path)
  if (grepl("^(use_python|RETICULATE_PYTHON_ENV)", reason) && !unfit) {
    return(invisible())
  }
  if (!reticulate::virtualenv_exists("r-cfmatch")) {
    not_installed("The Python side of cfmatch is not installed.")
  }
  reticulate::use_virtualenv("r-cfmatch", required = TRUE)
}

# The Python that reticulate would start, and why. These settings end its search before it
# downloads one.
discovered_python <- function() {
  nowhere <- c(RETICULATE_USE_MANAGED_VENV = "no", RETICULATE_PYTHON_FALLBACK = tempfile())
  before <- Sys.getenv(c(names(nowhere), "RETICULATE_PYTHON"), NA)
  on.exit({
    Sys.unsetenv(names(nowhere))
    if (length(set <- before[!is.na(before) & nzchar(before)])) do.call(Sys.setenv, as.list(set))
  })
  Sys.unsetenv("RETICULATE_PYTHON") # it is empty here, which reticulate takes for a path
  do.call(Sys.setenv, as.list(nowhere))
  tryCatch(reticulate::py_discover_config("cfmatch"), error = function(error) NULL)
}

not_installed <- function(..., after = "") {
  abort(
    "cfmatch_install_error", ..., "\nRun this once, with the path of a clone of cfmatch or its ",
    "git URL:\n  cfmatch::install_cfmatch(\"path/to/cfmatch\")\n", trimws(after),
    if (nzchar(after)) " ", "Or name a Python that has cfmatch, with reticulate::use_python() ",
    "or RETICULATE_PYTHON."
  )
}

#' Is the Python side ready?
#'
#' Starts Python, and installs nothing. It is the first of these:
#'
#' 1. the Python that reticulate has already started;
#' 2. the one that `RETICULATE_PYTHON` or `RETICULATE_PYTHON_ENV` names;
#' 3. the one given to [reticulate::use_python()], `use_virtualenv()` or `use_condaenv()`;
#' 4. the one that [install_cfmatch()] set up.
#'
#' @return `TRUE` or `FALSE`.
#' @examples
#' cfmatch_available()
#' @export
cfmatch_available <- function() {
  tryCatch(!is.null(bridge()), cfmatch_install_error = function(error) FALSE)
}
