local_clone <- function(folder = "clone", project = "cfmatch", frame = parent.frame()) {
  path <- file.path(withr::local_tempdir(.local_envir = frame), folder)
  dir.create(path)
  writeLines(sprintf("name = \"%s\"", project), file.path(path, "pyproject.toml"))
  normalizePath(path)
}

# What would be created and installed, with nothing run.
local_installer <- function(exists = FALSE, starter = reticulate::py_config()$python,
                            frame = parent.frame()) {
  force(starter)
  seen <- new.env()
  testthat::local_mocked_bindings(
    virtualenv_exists = function(...) exists,
    virtualenv_starter = function(...) starter,
    virtualenv_create = function(envname, ...) seen$created <- envname,
    virtualenv_install = function(envname, packages, ...) seen$installed <- c(envname, packages),
    virtualenv_python = function(...) "python",
    .package = "reticulate", .env = frame
  )
  testthat::local_mocked_bindings(require_program = function(...) NULL, .env = frame)
  seen
}

refused <- function(call, words) {
  testthat::expect_error(call, words, class = "cfmatch_install_error")
}

test_that("a clone is installed by its address, whatever its folder is called", {
  clone <- local_clone("Ann's copy #2 [100%25]")
  seen <- local_installer()
  suppressMessages(install_cfmatch(clone, extras = c("neural", "econml")))
  expect_equal(c(seen$created, seen$installed[1]), c("r-cfmatch", "r-cfmatch"))
  asked <- reticulate::import("packaging.requirements")$Requirement(seen$installed[2])
  expect_equal(asked$name, "cfmatch")
  expect_setequal(reticulate::import_builtins()$sorted(asked$extras), c("neural", "econml"))
  urls <- reticulate::import("urllib.parse")
  expect_equal(urls$unquote(reticulate::py_to_r(urls$urlsplit(asked$url)$path)), clone)
})

test_that("every spelling of a git URL becomes pip's", {
  expect_equal(source_url("https://example.org/a.git@v1"), "git+https://example.org/a.git@v1")
  expect_equal(source_url("git+https://example.org/a.git"), "git+https://example.org/a.git")
  expect_equal(source_url("git@example.org:me/a.git"), "git+ssh://git@example.org/me/a.git")
})

test_that("nothing is installed from a bare name, another project or an unknown extra", {
  seen <- local_installer()
  withr::local_dir(withr::local_tempdir())
  refused(install_cfmatch(), "Say where")
  refused(install_cfmatch("cfmatch"), "not on PyPI")
  refused(install_cfmatch("cfmatch==0.1.0"), "not on PyPI")
  refused(install_cfmatch(NA), "one path")
  refused(install_cfmatch(local_clone(project = "other")), "not a clone")
  refused(install_cfmatch(local_clone(), extras = "torch"), "no extra \"torch\"")
  expect_length(ls(seen), 0)
})

test_that("a missing Rust is named", {
  clone <- local_clone()
  withr::local_path(withr::local_tempdir(), action = "replace")
  refused(install_cfmatch(clone), "rustup")
})

test_that("a missing or unusable Python is named", {
  seen <- local_installer(starter = NULL)
  refused(install_cfmatch(local_clone()), "3.11 or later")
  refused(install_cfmatch(local_clone(), python = "/no/such/python"), "/no/such/python is not")
  refused(install_cfmatch(local_clone(), python = "false"), "false is not")
  expect_length(ls(seen), 0)
})

test_that("an existing environment is updated, and never silently keeps another Python", {
  seen <- local_installer(exists = TRUE)
  refused(install_cfmatch(local_clone(), python = "python3"), "virtualenv_remove")
  suppressMessages(install_cfmatch(local_clone()))
  expect_equal(ls(seen), "installed")
})
