skip_if_not(cfmatch_available())
skip_if_not_installed("MatchIt")

model <- treat ~ age + score

test_that("MatchIt's tools give what they give on a real matchit()", {
  for (options in list(
    list(replace = FALSE, k = 1), list(replace = TRUE, k = 2), list(replace = FALSE, k = 2),
    list(replace = TRUE, k = 1, estimand = "ATC")
  )) {
    ours <- as_matchit(do.call(cf_design, c(list(model, study), options)))
    names(options)[2] <- "ratio"
    theirs <- do.call(MatchIt::matchit, c(list(model, study), options))
    expect_equal(ours$match.matrix, theirs$match.matrix)
    expect_equal(summary(ours)[-1], summary(theirs)[-1], tolerance = 1e-5)
    columns <- c(names(study), "distance", "weights")
    expect_equal(
      MatchIt::match_data(ours)[columns], MatchIt::match_data(theirs, data = study)[columns],
      tolerance = 1e-5
    )
    expect_equal(
      MatchIt::get_matches(ours), MatchIt::get_matches(theirs, data = study),
      tolerance = 1e-5
    )
    expect_output(print(ours), "logistic regression")
  }
})

test_that("marginaleffects gives the same effect and clustered error", {
  skip_if_not_installed("marginaleffects")
  skip_if_not_installed("sandwich")
  effect <- function(rows) {
    fit <- lm(y ~ treat * age, rows, weights = weights)
    found <- marginaleffects::avg_comparisons(
      fit,
      variables = "treat", vcov = sandwich::vcovCL(fit, rows$subclass),
      newdata = rows[rows$treat == 1, c("y", "treat", "age", "weights")]
    )
    c(found$estimate, found$std.error)
  }
  theirs <- MatchIt::match_data(MatchIt::matchit(model, study), data = study)
  expect_equal(effect(MatchIt::match_data(as_matchit(shared$design))), effect(theirs))
})

test_that("computed terms and odd names reach MatchIt's summary", {
  odd <- study
  odd$`my x` <- study$early
  design <- cf_design(treat ~ poly(`my x`, 2) + I(score^2) + seen, odd, exact = ~site)
  found <- summary(as_matchit(design))$sum.all[, "Means Treated"]
  expect_equal(found[["I(score^2)"]], mean(study$score[study$treat == 1]^2))
  expect_true(all(c("poly(my x, 2)1", "sitenorth") %in% names(found)))
})

test_that("covariates with gaps show their share missing, with a warning", {
  gaps <- study
  gaps$age[3:30] <- gaps$site[20:50] <- NA
  design <- suppressWarnings(cf_design(treat ~ age + site, gaps))
  expect_warning(m <- as_matchit(design), "cf_balance", class = "cfmatch_warning")
  found <- summary(m)$sum.all[c("age (missing)", "site(missing)"), "Means Treated"]
  expect_equal(unname(found), unname(colMeans(is.na(gaps[gaps$treat == 1, c("age", "site")]))))
})

test_that("matches that the outcome shaped are refused", {
  expect_error(as_matchit(shared$fit), "standard errors would be wrong", class = "cfmatch_error")
  expect_error(as_matchit(shared$arms), "as_matchit", class = "cfmatch_error")
})

test_that("tied donors all stay, with the weights that cfmatch gave them", {
  design <- cf_design(treat ~ round(age / 5) + site, study, geometry = "mahalanobis")
  m <- as_matchit(design)
  expect_gt(ncol(m$match.matrix), 1)
  sets <- MatchIt::get_matches(m)
  ours <- cf_matched_data(design, by_set = TRUE)
  expect_equal(tapply(sets$weights, sets$y, sum), tapply(ours$weight, ours$y, sum))
  expect_output(print(m), "mahalanobis")
})

test_that("rows that were left out or found no donor are not matched", {
  design <- suppressWarnings(cf_design(model, study, replace = FALSE, caliper = c(score = 0.02)))
  gaps <- study[rev(seq_len(nrow(study))), ]
  gaps$y[1:9] <- NA
  fit <- suppressWarnings(cf_analyze(design, gaps, outcome = "y", missing = "drop"))
  m <- as_matchit(fit)
  expect_named(m$treat, rownames(gaps)[-(1:9)])
  expect_true(anyNA(m$match.matrix))
  expect_equal(MatchIt::match_data(m)$y, cf_matched_data(fit)$y)
  expect_equal(summary(m)$nn["Matched", ], rep(sum(!is.na(m$match.matrix)), 2), ignore_attr = TRUE)
})

test_that("the ATE and sampling weights keep cfmatch's balance, and have no match.matrix", {
  weighted <- transform(study, w = 1 + seq_along(y) %% 3)
  for (design in list(
    cf_design(model, study, estimand = "ATE"), cf_design(model, weighted, sampling_weights = "w")
  )) {
    m <- as_matchit(design)
    expect_equal(MatchIt::match_data(m)$weights, cf_matched_data(design)$weight, ignore_attr = TRUE)
    balance <- cf_balance(design)
    expect_equal(
      unname(summary(m)$sum.matched[balance[[1]], "Std. Mean Diff."]), balance$smd_matched,
      tolerance = 0.01
    )
    expect_error(MatchIt::get_matches(m), "match.matrix")
  }
})
