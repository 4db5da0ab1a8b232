#' Set up cfmatch's Python half
#'
#' Builds the Python package into the virtual environment `"r-cfmatch"`, which
#' later R sessions find by themselves. Run it once, and again to update. It
#' needs Python 3.11 or later, Rust and a C linker, and it downloads the
#' package's dependencies.
#'
#' @param source The folder of a clone of cfmatch, or a git URL, which may end
#'   in `@` and a tag or a commit. cfmatch is not on PyPI, so there is no default.
#' @param extras Optional parts: `"neural"` (torch), `"econml"`, and `"text"` and
#'   `"image"` for [cf_text()] and [cf_image()].
#' @param python The Python that a new environment starts from. By default the
#'   newest on this machine.
#' @return The path of the environment's Python, invisibly.
#' @examples
#' \dontrun{
#' install_cfmatch("~/src/cfmatch")
#' install_cfmatch("~/src/cfmatch", extras = "neural")
#' }
#' @export
install_cfmatch <- function(source, extras = character(), python = NULL) {
  if (missing(source)) {
    refuse_install("Say where cfmatch is: install_cfmatch(\"path/to/clone\"), or give a git URL.")
  }
  requirement <- paste0("cfmatch", extras_suffix(extras), " @ ", source_url(source))
  require_program("cargo", "Rust from https://rustup.rs")
  if (grepl(" @ git+", requirement, fixed = TRUE)) require_program("git", "git")

  name <- "r-cfmatch"
  if (!reticulate::virtualenv_exists(name)) {
    python <- starter_python(python)
    reticulate::virtualenv_create(name, python = python, packages = FALSE)
  } else if (!is.null(python)) {
    refuse_install(
      "The environment exists already. To start it from another Python, first run ",
      "reticulate::virtualenv_remove(\"r-cfmatch\")."
    )
  }
  # Otherwise pip keeps an older commit that has the same version number.
  reticulate::virtualenv_install(name, requirement, pip_options = "--force-reinstall")

  if (reticulate::py_available()) message("Restart R to use the new installation.")
  if (nzchar(Sys.getenv("RETICULATE_PYTHON"))) {
    message("RETICULATE_PYTHON is set. Unset it, or R will use that Python instead.")
  }
  invisible(reticulate::virtualenv_python(name))
}

refuse_install <- function(...) abort("cfmatch_install_error", ...)

# Always a URL, so that pip never looks the name up in an index, where it is not ours.
source_url <- function(source) {
  if (!is.character(source) || length(source) != 1 || is.na(source)) {
    refuse_install("`source` must be one path or git URL.")
  }
  source <- sub("^(git@[^:/]+):", "ssh://\\1/", source)
  if (grepl("^(git\\+)?(https|ssh|file)://", source)) {
    return(sub("^(git\\+)?", "git+", source))
  }
  project <- file.path(source, "pyproject.toml")
  if (!file.exists(project) || !"name = \"cfmatch\"" %in% readLines(project, warn = FALSE)) {
    refuse_install(
      encodeString(source, quote = "\""), " is not a clone of cfmatch. Give the folder that ",
      "holds its pyproject.toml, or a git URL (https or ssh). cfmatch is not on PyPI."
    )
  }
  path <- utils::URLencode(normalizePath(source, "/"), reserved = TRUE, repeated = TRUE)
  paste0("file:///", sub("^/", "", gsub("%3A", ":", gsub("%2F", "/", path))))
}

python_extras <- c("econml", "image", "neural", "text")

# pip only warns of an extra that does not exist.
extras_suffix <- function(extras) {
  unknown <- setdiff(extras, python_extras)
  if (length(unknown)) {
    refuse_install(
      "There is no extra ", toString(dQuote(unknown, FALSE)), ". Choose from ",
      toString(dQuote(python_extras, FALSE)), "."
    )
  }
  if (length(extras)) paste0("[", paste(extras, collapse = ","), "]") else ""
}

require_program <- function(program, remedy) {
  if (!nzchar(Sys.which(program))) {
    refuse_install(
      "Building cfmatch needs ", program, ", which is not on R's PATH. Install ", remedy,
      ", then restart R."
    )
  }
}

starter_python <- function(python) {
  if (is.null(python)) python <- reticulate::virtualenv_starter(">=3.11")
  recent <- c("-c", shQuote("import sys; sys.exit(sys.version_info < (3, 11))"))
  found <- unname(Sys.which(path.expand(as.character(python))))
  if (length(found) != 1 || !nzchar(found) || system2(found, recent) != 0) {
    refuse_install(
      "cfmatch needs Python 3.11 or later",
      if (length(python)) paste0(", which ", toString(python), " is not"),
      ". Give the path of one as `python`, or run reticulate::install_python(\"3.12\")."
    )
  }
  found
}
