test_that("loading starts nothing, and the first call says what to run", {
  seen <- in_new_r(function() {
    said <- tryCatch(cf_design(am ~ hp, mtcars), cfmatch_install_error = conditionMessage)
    Sys.setenv(RETICULATE_PYTHON = "/no/python")
    list(said = said, ready = cfmatch_available(), started = reticulate::py_available())
  }, env = c(callr::rcmd_safe_env(), RETICULATE_PYTHON = "", WORKON_HOME = withr::local_tempdir()))
  expect_match(seen$said, "cfmatch::install_cfmatch(\"path/to/cfmatch\")", fixed = TRUE)
  expect_false(seen$ready || seen$started)
})

skip_if_not(cfmatch_available())

test_that("the Python that the user asked reticulate for is the one that starts", {
  python <- reticulate::py_exe()
  venv <- dirname(dirname(python))
  skip_if_not(reticulate::virtualenv_exists(venv))
  # An empty environment under the name that install_cfmatch() uses, which must not win.
  home <- withr::local_tempdir()
  system2(python, c("-m", "venv", "--without-pip", shQuote(file.path(home, "r-cfmatch"))))
  started <- function(request, home) {
    in_new_r(function(request) {
      Sys.unsetenv(c("RETICULATE_PYTHON", "VIRTUAL_ENV", "PYTHON_SESSION_INITIALIZED"))
      eval(request)
      said <- tryCatch(cf_design(am ~ hp, mtcars), cfmatch_install_error = conditionMessage)
      if (is.character(said)) said else reticulate::py_exe()
    }, list(request), env = c(callr::rcmd_safe_env(), WORKON_HOME = home))
  }
  expect_identical(started(bquote(reticulate::use_virtualenv(.(venv))), home), python)
  expect_identical(started(bquote(reticulate::use_python(.(python), FALSE)), home), python)
  # A Python that was asked for and lacks cfmatch is named, and is not replaced.
  empty <- bquote(reticulate::use_virtualenv(.(file.path(home, "r-cfmatch"))))
  expect_match(started(empty, withr::local_tempdir()), "r-cfmatch.*where cfmatch does not load")
})

test_that("a saved result predicts in a new process, where Ctrl-C stops a fit", {
  skip_on_os("windows")
  older <- function(age) age > 50
  fit <- quick_fit(treat ~ poly(age, 2) + site + older(age))
  saveRDS(fit, path <- withr::local_tempfile())
  seen <- in_new_r(function(path, rows) {
    fit <- readRDS(path)
    printed <- capture.output(print(fit))
    started <- reticulate::py_available()
    predicted <- predict(fit, rows)
    many <- data.frame(matrix(rnorm(2e6), ncol = 20), treat = 0:1, y = rnorm(1e5))
    system(paste("(sleep 2; kill -INT", Sys.getpid(), ") &"))
    stopped <- tryCatch(
      cfmatch(treat ~ ., many, "y", repeats = 50, threads = 1),
      interrupt = function(condition) "interrupted"
    )
    list(started, predicted, stopped, fit$pairs)
  }, list(path, people[1:9, ]), timeout = 60)
  expect_identical(seen, list(FALSE, predict(fit, people[1:9, ]), "interrupted", fit$pairs))
})

test_that("an object that Python has let go comes back the same", {
  plan <- cf_design(mixed, people, replace = FALSE)
  fit <- cf_analyze(plan, people, "y", repeats = 1)
  arms <- cf_match_arms(arm ~ age, people, "y", "none", repeats = 1)
  tables <- function() list(plan$pairs, fit$pairs, fit$units, arms$pairs, ask(arms, "explain", 200))
  before <- tables()
  expect_identical(fit$pairs, plan$pairs)
  forget_live_objects()
  expect_identical(tables(), before)
})

test_that("Python keeps a bounded number of objects", {
  live <- reticulate::import("cfmatch.r.live")
  first <- cf_design(treat ~ age, people)
  for (time in seq_len(live$MOST_OBJECTS)) last <- from_state(first$state)
  expect_false(live$holds(first$key))
  expect_true(live$holds(last$key))
})

test_that("a file counts rows from 0 in Python and from 1 in R", {
  plan <- cf_design(mixed, people)
  cf_save(plan, path <- withr::local_tempfile())
  expect_identical(by_python(sprintf("cf.load(r'%s').pairs['id']", path)) + 1L, plan$pairs$id)
  expect_identical(cf_load(path)$pairs, plan$pairs)
  expect_refusal(cf_load(people_csv), "not a file that cfmatch saved")
})

test_that("a representation carries no row of its history", {
  learn <- function(history) {
    do.call(cf_pretrain, list(y ~ log(age), history, "early", method = "linear"))
  }
  bytes <- serialize(learn(transform(people, note = "a private remark")), NULL)
  expect_length(grepRaw("a private remark", bytes), 0)
})

test_that("fits in forked processes, after earlier fits, finish with the same numbers", {
  skip_on_os("windows")
  work <- function() {
    fit <- quick_fit(geometry = "stretch", threads = 2)
    plan <- cf_design(mixed, people, replace = FALSE, method = "optimal", threads = 2)
    list(fit$estimate, ask(fit, "sensitivity")$bounds, plan$pairs)
  }
  expected <- work()
  # mclapply is made of these, which can be given up on.
  job <- parallel::mcparallel(work())
  found <- parallel::mccollect(job, wait = FALSE, timeout = 120)
  if (is.null(found)) tools::pskill(job$pid, tools::SIGKILL)
  expect_identical(found[[1]], expected)
  if (!is.null(found)) {
    forked <- parallel::mclapply(1:2, function(job) work(), mc.cores = 2)
    expect_identical(forked, list(expected, expected))
  }
})
