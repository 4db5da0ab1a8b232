# Options, parts and warnings that Python has reach R.
skip_if_not(cfmatch_available())

coded <- transform(study, age = replace(age, 1:5, 9999))

test_that("a code for missing is refused at every entry point, unless `as_is` keeps it", {
  lost <- transform(study, y = replace(y, 1:5, -999))
  entries <- list(
    function(...) quick_fit(treat ~ age, coded, ...),
    function(...) cf_design(treat ~ age, coded, ...),
    function(...) cf_match_arms(arm ~ age, coded, "y", "none", repeats = 1, ...),
    function(...) cf_pretrain(y ~ age, coded, ~early, method = "linear", ...),
    function(...) cf_trial_cate(lost[1:120, ], shared$history, "treat", ...),
    function(...) cf_analyze(shared$design, lost, "y", repeats = 1, ...)
  )
  names <- rep(c("age", "y"), c(4, 2))
  for (at in seq_along(entries)) {
    expect_refusal(entries[[at]](), paste("as_is =", quoted(names[[at]])))
    kept <- suppressWarnings(entries[[at]](as_is = reformulate(names[[at]])))
    expect_s3_class(kept, "cfmatch_object")
  }
})

test_that("a formula's rescaling does not hide a code", {
  for (formula in c(treat ~ log(age), treat ~ splines::ns(age, 2), treat ~ age:score)) {
    expect_refusal(cf_design(formula, coded), "as_is = 'age'")
    expect_s3_class(suppressWarnings(cf_design(formula, coded, as_is = "age")), "cfmatch_design")
  }
  lost <- transform(study, y = replace(y, 1:5, 9999))
  expect_refusal(cf_analyze(shared$design, lost, ~ I(y / 10)), "as_is = 'y'")
  mended <- treat ~ I(ifelse(age == 9999, NA, age))
  expect_no_error(cf_design(mended, coded, geometry = "euclidean"))
  expect_refusal(cf_design(treat ~ age, study, as_is = "score"), "does not use")
})

test_that("a design matches on the user's own score", {
  rows <- transform(study, chance = plogis(score))
  plan <- suppressWarnings(cf_design(treat ~ age, rows, propensity_model = ~chance))
  expect_equal(plan$units$score, rows$chance)
  controls <- which(rows$treat == 0)
  nearest <- function(id) controls[which.min(abs(rows$chance[controls] - rows$chance[id]))]
  expect_equal(plan$pairs$match_id, vapply(plan$pairs$id, nearest, 0L))
  expect_equal(unname(as_matchit(plan)$distance), rows$chance)
  expect_equal(c(as_matchit(plan)$info$distance), "user")
  expect_equal(as_matchit(shared$design)$info$distance, "glm")
})

test_that("a result names its estimator, and gives its notes in R's words", {
  expect_identical(shared$fit$estimator, "aipw")
  expect_identical(unique(as.character(cf_by(shared$fit, "site")$estimator)), "aipw")
  fit <- quick_fit(treat ~ ., transform(study[c("treat", "age", "y")], one = 1))
  expect_type(fit$notes, "character")
  expect_match(fit$notes, "'one'", all = FALSE)
  expect_match(fit$notes, "took age, one", all = FALSE)
})

test_that("Python's cautions are R's warnings", {
  warns <- function(code, text) expect_warning(code, text, class = "cfmatch_warning")
  warns(cf_matched_data(shared$fit), "outcome")
  expect_no_warning(cf_matched_data(shared$design))
  warns(quick_fit(treat ~ age + score, study[rep(1:240, 5), ], geometry = "euclidean"), "repeat")
  apart <- transform(study, score = score + 2 * treat)
  warns(cf_design(treat ~ age + score, apart, replace = FALSE, k = 3), "score")
  fit <- quick_fit(treat ~ age + site, study)
  warns(predict(fit, data.frame(age = 50, site = "west")), "west")
})
