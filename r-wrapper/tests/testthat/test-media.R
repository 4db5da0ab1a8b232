with_runs <- function(d) {
  d$vitals <- lapply(seq_len(nrow(d)), function(row) {
    steps <- seq_len(5 + row %% 7)
    cbind(d$age[[row]] + steps, replace(steps * row %% 5, 2, NA))
  })
  d$vitals[3] <- list(NULL)
  d$note <- cbind(d$code %% 3, d$code %% 5)
  d
}

test_that("trajectories and ready-made vectors give Python's answer, and come back whole", {
  d <- with_runs(people)
  fit <- quick_fit(treat ~ age + cf_series(vitals) + cf_text(note), d, estimand = "ATE")
  expected <- by_python(
    "cf.match(m, covariates=['age', cf.Series('vitals'), cf.Text('note')], **options).estimate",
    paste(
      "runs = [[[d.age[i - 1] + s, None if s == 2 else s * (i % 5)] for s in range(1, 6 + i % 7)]",
      "  if i != 3 else None for i in range(1, 201)]",
      "m = d.assign(vitals=runs, note=[[c % 3, c % 5] for c in d.code])",
      "options = usual | {'estimand': 'ATE'}",
      sep = "\n"
    )
  )
  expect_equal(fit$estimate, expected, tolerance = 1e-12)
  expect_equal(cf_explain(fit, 1)$vitals[[1]], d$vitals[[1]])
  path <- withr::local_tempfile()
  cf_save(fit, path)
  expect_equal(predict(cf_load(path), d[1:4, ]), predict(fit, d[1:4, ]))
})

test_that("a marker out of place, or a bad cell, is refused", {
  d <- with_runs(people)
  expect_refusal(quick_fit(treat ~ age * cf_series(vitals), d), "a term of its own")
  expect_refusal(quick_fit(treat ~ sex + cf_text(sex), d), "twice")
  expect_refusal(quick_fit(treat ~ cf_text(sex, modle = "x"), d), "Did you mean `model`")
  d$vitals[[5]][[1]] <- Inf
  expect_refusal(quick_fit(treat ~ cf_series(vitals), d), "at row 5")
})
