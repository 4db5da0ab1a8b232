skip_if_not(cfmatch_available())

# Five completions of a table in which a fifth of the ages are missing.
completed <- withr::with_seed(3, lapply(1:5, function(time) {
  transform(study, age = replace(age, 1:48, rnorm(48, 50, 10)), y = as.integer(y > 6))
}))

# Rubin's rules, with the degrees of freedom of Barnard and Rubin.
expect_rubin <- function(pooled, estimates, errors, complete) {
  m <- length(estimates)
  between <- (1 + 1 / m) * var(estimates)
  total <- mean(errors^2) + between
  observed <- (complete + 1) / (complete + 3) * complete * (1 - between / total)
  freedom <- 1 / ((between / total)^2 / (m - 1) + 1 / observed)
  expect_equal(pooled$df, freedom)
  limits <- mean(estimates) + c(-1, 1) * qt(0.975, freedom) * sqrt(total)
  expect_equal(c(pooled$conf.low, pooled$conf.high), limits)
}

expect_pooled <- function(fits, term) {
  pooled <- summary(mice::pool(fits), conf.int = TRUE)
  expect_identical(as.character(pooled$term), term)
  first <- fits[[1]]
  # The degrees of freedom that the first fit's own interval implies.
  half <- diff(unlist(first$conf_int)) / 2 / first$std_error
  complete <- uniroot(function(df) qt(0.975, df) - half, c(1, 1e4), tol = 1e-12)$root
  expect_equal(glance(first)$df.residual, complete)
  expect_rubin(pooled, sapply(fits, `[[`, "estimate"), sapply(fits, `[[`, "std_error"), complete)
}

test_that("mice pools fits by Rubin's rules", {
  fits <- lapply(completed, function(rows) quick_fit(treat ~ age + score, rows))
  expect_pooled(fits, "ATT")
  logs <- do.call(rbind, lapply(fits, tidy, measure = "risk_ratio"))
  pooled <- mice::pool.table(logs, dfcom = df.residual(fits[[1]]))
  expect_rubin(pooled, logs$estimate, logs$std.error, df.residual(fits[[1]]))
})

test_that("fits that leave out different units pool into one term", {
  fits <- suppressWarnings(Map(function(rows, gaps) {
    rows$y[seq_len(gaps)] <- NA
    quick_fit(treat ~ age + score, rows, caliper = c(age = 0.2), missing = "drop")
  }, completed, 0:4 * 3))
  expect_gt(length(unique(sapply(fits, `[[`, "estimand"))), 1)
  expect_pooled(fits, "ATT")
  expect_identical(glance(fits[[2]])$estimand, fits[[2]]$estimand)
  fits[[2]][["term"]] <- NULL # as in version 0.1.0
  expect_named(coef(fits[[2]]), "ATT")
})

test_that("trials and several arms pool too", {
  trials <- lapply(completed[1:3], function(rows) {
    cf_trial_cate(transform(rows, y = study$y)[1:120, ], shared$history, "treat")
  })
  expect_pooled(trials, "ATE")
  fits <- lapply(completed[1:3], function(rows) {
    cf_match_arms(arm ~ age, rows, "y", "none", repeats = 1)
  })
  pooled <- summary(mice::pool(fits), conf.int = TRUE)
  expect_identical(as.character(pooled$term), names(coef(fits[[1]])))
  own <- tidy(fits[[1]])
  freedom <- df.residual(fits[[1]])
  expect_equal(max((own$conf.high - own$estimate) / own$std.error), qt(0.975, freedom))
  last <- do.call(rbind, lapply(fits, function(fit) tidy(fit)[3, ]))
  expect_rubin(pooled[3, ], last$estimate, last$std.error, freedom)
  fits[[1]][["facts"]]$df <- NULL # as in version 0.1.0
  expect_identical(df.residual(fits[[1]]), freedom)
})
