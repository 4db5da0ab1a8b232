skip_if_not(cfmatch_available())

test_that("effects and intervals equal Python's, at any level", {
  fit <- shared$fit
  py <- shared$py
  expect_equal(coef(fit), c(ATT = from_python(py$estimate)))
  expect_equal(c(vcov(fit)), from_python(py$std_error)^2)
  limits <- matrix(unlist(from_python(py$conf_int)), 1, dimnames = list("ATT", c("10 %", "90 %")))
  expect_equal(confint(fit, level = 0.8), limits)
  expect_equal(c(confint(fit)), unlist(from_python(shared$py_usual$conf_int)))
  expect_named(
    tidy(fit), c("term", "estimate", "std.error", "statistic", "p.value", "conf.low", "conf.high")
  )
  expect_equal(tidy(fit, conf.level = 0.8)$conf.low, limits[1])
  expect_equal(tidy(fit, conf.int = FALSE)[[5]], from_python(py$p_value))
  expect_equal(c(confint(shared$trial)), unlist(from_python(shared$py_trial$conf_int)))
  expect_error(confint(fit, level = 95), "between 0 and 1", class = "cfmatch_error")
  expect_error(coef(shared$design), class = "cfmatch_error")
})

test_that("an option that is NA is refused by name", {
  expect_error(cf_design(treat ~ age, study, k = NA), "k is NA", class = "cfmatch_input_error")
})

test_that("several arms have joint intervals and a joint covariance", {
  arms <- shared$arms
  py <- from_python(shared$py_arms(level = 0.8)$contrasts$reset_index()$to_dict("list"))
  same <- paste(py$arm, "-", py$against)
  expect_named(coef(arms), c("low - none", "high - none", "high - low"))
  expect_equal(unname(coef(arms)[same]), py$estimate)
  expect_equal(unname(confint(arms, same, 0.8)[, 1]), py$conf_low)
  expect_equal(unname(confint(arms, same, 0.8, joint = TRUE)[, 2]), py$joint_high)
  v <- vcov(arms)
  expect_equal(unname(diag(v)[same]), py$std_error^2)
  # The third contrast is the second less the first.
  expect_equal(v[3, 3], v[1, 1] + v[2, 2] - 2 * v[1, 2])
  expect_equal(v[1, 3], v[1, 2] - v[1, 1])
  expect_equal(levels(tidy(arms)$arm), levels(study$arm))
})

test_that("every class prints, summarises and counts its rows", {
  sizes <- c(fit = 240L, design = 240L, arms = 240L, trial = 120L, history = 240L)
  for (name in names(sizes)) {
    expect_identical(nobs(shared[[name]]), sizes[[name]])
    expect_equal(nrow(glance(shared[[name]])), 1)
    expect_output(print(summary(shared[[name]])), "Covariates: age, score")
  }
  expect_output(print(shared$fit), "ATT")
  expect_equal(tidy(shared$design)$smd.matched, cf_balance(shared$design)$smd_matched)
})

test_that("predictions equal Python's and keep the row names", {
  new <- study[c(9, 3, 200), c("score", "age")]
  found <- predict(shared$fit, new)
  expect_equal(rownames(found), rownames(new))
  expect_equal(found$cate, from_python(shared$py$predict(in_python(study[c(9, 3, 200), ])))$cate)
  expect_equal(
    predict(shared$trial, study)$cate, from_python(shared$py_trial$predict(in_python()))$cate
  )
  expect_error(predict(shared$fit, new_data = new), "new_data", class = "cfmatch_error")
})

test_that("augment adds to the user's frame and changes nothing in it", {
  for (name in c("fit", "design", "arms")) {
    expect_identical(augment(shared[[name]])[names(study)], study)
  }
  expect_equal(augment(shared$fit)$.cate, from_python(shared$py$units)$cate)
  low <- study$arm == "low"
  expect_equal(augment(shared$arms)$.counterfactual_low[low], study$y[low])
  long <- predict(shared$arms, study[1:3, ])
  expect_equal(augment(shared$arms, newdata = study[1:3, ])$.mu_high, long$mu[long$arm == "high"])
  expect_equal(augment(shared$history, study)$.phi0, cf_transform(shared$history, study)$phi0)
  expect_error(augment(shared$fit, data = study[240:1, ]), "order", class = "cfmatch_error")
})

test_that("a loaded fit is augmented only on its own rows, in their order", {
  for (name in c("fit", "design", "arms", "trial")) {
    loaded <- cf_load(cf_save(shared[[name]], withr::local_tempfile()))
    rows <- shared[[name]]$data
    expect_equal(augment(loaded, rows), augment(shared[[name]]))
    expect_error(augment(loaded, rows[order(rows$y), ]), "order", class = "cfmatch_error")
    expect_error(augment(loaded), "data", class = "cfmatch_error")
  }
})

test_that("the views equal Python's", {
  fit <- shared$fit
  py <- shared$py_usual
  expect_equal(
    cf_balance(fit, squares = TRUE)$smd_matched, from_python(py$balance(squares = TRUE))$smd_matched
  )
  row <- which(study$treat == 1)[2]
  beside <- cf_explain(fit, row)
  expect_equal(beside$outcome, from_python(py$explain(row - 1L))$outcome)
  expect_equal(beside$outcome, study$y[beside$id])
  expect_equal(cf_by(fit, "age")$estimate, from_python(py$by("age"))$estimate)
  expect_equal(cf_heterogeneity(fit, groups = 3)$slope, from_python(py$heterogeneity(3L)$slope))
  hidden <- cf_sensitivity(fit, rho = 0.5, benchmarks = "age")
  expect_equal(unlist(hidden$bounds), unlist(from_python(py$sensitivity(rho = 0.5)$bounds)))
  expect_equal(nrow(hidden$benchmarks), 1)
  expect_output(print(hidden), "Robustness value")
  expect_match(readLines(cf_report(fit, withr::local_tempfile(fileext = ".html")), 1), "html")
})

test_that("subgroups may come from any column, and keep its type", {
  sites <- cf_by(shared$fit, ~site)
  expect_identical(sites$site, factor(c("south", "north"), levels(study$site)))
  expect_equal(sites$n_treated, as.vector(tapply(study$treat, study$site, sum))[1:2])
  expect_identical(cf_by(shared$fit, "seen")$seen, sort(unique(study$seen)))
  expect_equal(cf_by(shared$fit, "site", data = study[240:1, ]), sites)
  expect_error(cf_by(shared$fit, "y"), "outcome", class = "cfmatch_error")
})

test_that("the trial's views equal Python's", {
  history <- shared$history
  py <- shared$py_history
  expect_equal(cf_transform(history, study)$phi0, from_python(py$transform(in_python()))$phi0)
  index <- cf_surrogate_index(history, study)
  expect_named(index, rownames(study))
  expect_equal(unname(index), c(from_python(py$surrogate_index(in_python())$to_numpy())))
  checks <- py$diagnose(in_python(study[1:120, ]), treatment = "treat", outcome = "y")
  expect_equal(
    cf_diagnose(history, study[1:120, ], treatment = "treat", outcome = "y", history = study),
    unlist(from_python(checks$to_dict()))
  )
  expect_equal(
    cf_targeting(shared$trial, 0.5)$estimate, from_python(shared$py_trial$targeting(0.5))$estimate
  )
})

test_that("matched data are the user's own rows, in the user's own class", {
  expect_warning(matched <- cf_matched_data(shared$fit), class = "cfmatch_warning")
  expect_identical(matched[names(study)], study[rownames(matched), ])
  reticulate::py_capture_output(theirs <- shared$py$matched_data())
  expect_equal(matched$weight, from_python(theirs$weight$tolist()))
  pairs <- cf_matched_data(shared$design)
  expect_true(all(table(pairs$set, pairs$treat) == 1))
  expect_setequal(rownames(cf_matched_data(shared$design, study[240:1, ])), rownames(pairs))
  expect_error(cf_matched_data(shared$design, weight = "age"), "age", class = "cfmatch_error")
  skip_if_not_installed("haven")
  skip_if_not_installed("data.table")
  labelled <- tibble::as_tibble(study)
  labelled$code <- haven::labelled(study$treat, c(no = 0L, yes = 1L), "A label")
  attr(labelled$age, "label") <- "Age in years"
  for (rows in list(labelled, data.table::as.data.table(labelled), as.data.frame(labelled))) {
    matched <- cf_matched_data(shared$design, rows)
    expect_identical(class(matched), class(rows))
    expect_identical(lapply(matched, attributes)[names(rows)], lapply(rows, attributes))
    expect_false("weight" %in% names(rows))
  }
})
