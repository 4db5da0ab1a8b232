# What the release of format 1 kept with saveRDS(), and what it reported.
saved <- readRDS(test_path("fixtures", "format1.rds"))
recorded <- dget(test_path("fixtures", "format1-numbers.txt"))

test_that("a released fit keeps its figures and its text", {
  for (name in c("estimate", "std_error", "conf_int", "p_value")) {
    expect_equal(saved$fit[[name]], recorded[[name]], label = name)
  }
  expect_identical(capture.output(print(saved$fit)), recorded$fit_text)
  expect_equal(tidy(saved$fit), recorded$tidy)
})

test_that("a released design keeps its fingerprint and its text", {
  expect_identical(saved$design$fingerprint, recorded$fingerprint)
  expect_identical(capture.output(print(saved$design)), recorded$design_text)
})

skip_if_not(cfmatch_available())

test_that("a released fit predicts through its formula, and gives intervals at another level", {
  expect_equal(predict(saved$fit, recorded$new), recorded$predict)
  expect_equal(tidy(saved$fit, conf.level = 0.8), recorded$tidy_80)
  expect_equal(saved$fit$units[names(recorded$units)], recorded$units)
  expect_output(print(summary(saved$fit)), "Balance of each covariate")
})

test_that("a released design keeps its pairs, and can still be analysed", {
  expect_equal(saved$design$pairs, recorded$pairs)
  fit <- cf_analyze(saved$design, saved$fit$data, "y", folds = 3, repeats = 1)
  expect_equal(fit$pairs, recorded$pairs)
})

test_that("Python reads the figures that R kept from the bytes beside them", {
  fit <- from_state(saved$fit$state)
  expect_equal(tidy(fit), recorded$tidy)
  headline <- seq_len(match("", recorded$fit_text))
  expect_identical(capture.output(print(fit))[headline], recorded$fit_text[headline])
  expect_identical(from_state(saved$design$state)$fingerprint, recorded$fingerprint)
})
