# Every argument acts, or is refused.
skip_if_not(cfmatch_available())

# A sound call of each exported function that takes `...`.
sound_calls <- function() {
  model <- treat ~ age + score
  near <- cf_knn(study$age, study$treat, 2)
  list(
    cfmatch = list(model, study, "y"),
    cf_design = list(model, study),
    cf_analyze = list(shared$design, study, "y"),
    cf_match_arms = list(arm ~ age, study, "y", "none"),
    cf_compare_geometries = list(model, study, "y"),
    cf_pretrain = list(y ~ age, study, ~early),
    cf_trial_cate = list(study, shared$history, "treat"),
    cf_diagnose = list(shared$history, study),
    cf_balance = list(shared$fit),
    cf_heterogeneity = list(shared$fit),
    cf_sensitivity = list(shared$fit),
    cf_report = list(shared$fit, tempfile(fileext = ".html")),
    cf_knn = list(study$age, study$treat, 2),
    cf_counterfactual_distance = list(study$y, study$y, near$indices),
    cf_neighbor_regret = list(study$y, study$y, study$treat, near$indices),
    cf_adaptive_k = list(near$distances, 1)
  )
}

test_that("every exported function refuses an unknown argument by name", {
  # These are read when a fit uses them.
  deferred <- list(
    cf_geometry = function() cf_design(treat ~ age, study, geometry = cf_geometry("pca", zzz = 1)),
    cf_text = function() cf_design(treat ~ cf_text(site, zzz = 1), study),
    cf_image = function() cf_design(treat ~ cf_image(site, zzz = 1), study),
    cf_series = function() cf_design(treat ~ cf_series(age, zzz = 1), study)
  )
  for (use in deferred) expect_refusal(use(), "zzz")
  calls <- sound_calls()
  exports <- setdiff(getNamespaceExports("cfmatch"), getNamespaceExports("generics"))
  for (name in setdiff(exports, names(deferred))) {
    if ("..." %in% names(formals(name))) {
      expect_contains(names(calls), name)
      expect_refusal(do.call(name, c(calls[[name]], zzz = 1)), "zzz")
      expect_refusal(do.call(name, c(calls[[name]], list(zzz = NULL))), "zzz")
    } else {
      expect_error(do.call(name, list(zzz = 1)), "unused argument")
    }
  }
  expect_refusal(cf_sensitivity(shared$fit, n = 1), "no argument 'n'")
})

test_that("every method of every class refuses an unknown argument", {
  objects <- list(
    cfmatch_object = mget(c("fit", "design", "arms", "trial", "history"), shared),
    cfmatch_view = list(cf_sensitivity(shared$fit)),
    summary.cfmatch_object = list(summary(shared$design))
  )
  methods <- getNamespaceInfo("cfmatch", "S3methods")
  for (at in seq_len(nrow(methods))) {
    generic <- methods[[at, 1]]
    if (!"..." %in% names(formals(paste0(generic, ".", methods[[at, 2]])))) next
    expect_contains(names(objects), methods[[at, 2]])
    for (object in objects[[methods[[at, 2]]]]) {
      expect_refusal(do.call(generic, list(object, zzz = 1)), "zzz")
    }
  }
})

test_that("an argument that cannot act on this object is refused", {
  expect_refusal(tidy(shared$design, conf.level = 0.9), "no interval")
  expect_refusal(tidy(shared$design, conf.int = TRUE), "no interval")
  expect_refusal(tidy(shared$fit, effects = "random"), "can only be \"fixed\"")
  expect_refusal(tidy(shared$fit, conf.int = 0.9), "TRUE or FALSE")
  expect_refusal(augment(shared$fit, study, study), "not both")
  expect_refusal(coef(shared$fit, "ATT"), "one argument too many")
  expect_refusal(confint(shared$fit, 2), "must be among 'ATT'")
  expect_refusal(print(shared$fit, digits = 8), "digits")
  expect_refusal(plot(shared$fit, "balance", id = 1), "takes no")
  expect_refusal(cf_balance(shared$arms, squares = TRUE), "squares")
})

test_that("a report is refused under the name of another format", {
  path <- withr::local_tempfile(fileext = ".docx")
  for (name in c("fit", "design", "arms", "trial")) {
    expect_refusal(cf_report(shared[[name]], path), ".html")
  }
  expect_false(file.exists(path))
})

test_that("what other packages pass to every model is taken", {
  fit <- shared$fit
  expect_output(print(list(fit, summary(fit), pi), digits = 3), "[1] 3.14", fixed = TRUE)
  expect_output(print.listof(list(a = fit), digits = 3), "ATT")
  expect_output(knitr::knit_print(fit, options = list(), inline = FALSE), "ATT")
  expect_identical(vcov(fit, complete = FALSE), vcov(fit))
  expect_identical(coef(fit, complete = TRUE), coef(fit))
  expect_identical(nobs(fit, use.fallback = TRUE), nobs(fit))
  shown <- modelsummary::modelsummary(fit, "data.frame", coef_rename = c(ATT = "Effect"))
  expect_contains(shown[[4]], c(sprintf("%.3f", fit$estimate), "240"))
})

events <- transform(study, y = as.integer(y > 6))

test_that("exponentiate gives the ratio of the risks, with the delta method's error", {
  fit <- quick_fit(treat ~ age + score, events)
  row <- fit$estimates[fit$estimates$estimator == "aipw", ]
  ratio <- tidy(fit, exponentiate = TRUE)
  expect_equal(ratio$estimate, row$mean_treated / row$mean_control)
  expect_equal(c(ratio$conf.low, ratio$conf.high), c(row$risk_ratio_low, row$risk_ratio_high))
  expect_identical(ratio[c("term", "measure")], data.frame(term = "ATT", measure = "risk_ratio"))
  odds <- tidy(fit, exponentiate = TRUE, measure = "odds_ratio")
  expect_equal(log(odds$estimate), qlogis(row$mean_treated) - qlogis(row$mean_control))
  logged <- tidy(fit, measure = "risk_ratio", conf.level = 0.8)
  expect_equal(logged$estimate, log(ratio$estimate))
  expect_equal(logged$conf.high, logged$estimate + qt(0.9, df.residual(fit)) * ratio$std.error)
  shown <- modelsummary::modelsummary(
    fit, "data.frame",
    measure = "risk_ratio", exponentiate = TRUE
  )
  expect_identical(shown[[4]][[1]], sprintf("%.3f", ratio$estimate))

  arms <- cf_match_arms(arm ~ age, events, "y", "none", repeats = 1)
  ratios <- tidy(arms, exponentiate = TRUE)
  expect_identical(ratios$term, tidy(arms)$term)
  risks <- arms$means$estimate
  expect_equal(ratios$estimate, risks[c(2, 3, 3)] / risks[c(1, 1, 2)])
  expect_equal(ratios$conf.low, arms$contrasts$risk_ratio_low)
})

test_that("exponentiate is refused where no ratio exists", {
  for (name in c("fit", "arms")) expect_refusal(tidy(shared[[name]], exponentiate = TRUE), "0/1")
  for (name in c("trial", "design")) {
    expect_refusal(tidy(shared[[name]], exponentiate = TRUE), "no ratio")
  }
  none <- suppressWarnings(quick_fit(treat ~ age, transform(events, y = y * treat)))
  expect_refusal(tidy(none, exponentiate = TRUE), "does not exist")
  expect_refusal(tidy(shared$fit, measure = "hazard"), "'odds_ratio'")
})

test_that("a name for sets that the matches lack is refused", {
  plan <- cf_design(am ~ hp + qsec, mtcars)
  expect_error(cf_matched_data(plan, set = "pair"), "by_set = TRUE")
  expect_true("pair" %in% names(cf_matched_data(plan, by_set = TRUE, set = "pair")))
})
