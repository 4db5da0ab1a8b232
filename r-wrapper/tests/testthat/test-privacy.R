# What serialize(), and so saveRDS(), writes of an object: Python's file and the formula.
skip_if_not(cfmatch_available())

# Each thing that must stay out of a file is marked, by a word or by this number.
marked_number <- 987654.321
expect_unmarked <- function(object) {
  bytes <- serialize(object, NULL)
  words <- grepRaw("SECRET[ a-z]*", bytes, all = TRUE, value = TRUE)
  expect_identical(lapply(words, rawToChar), list())
  for (endian in c("big", "little")) {
    expect_length(grepRaw(writeBin(marked_number, raw(), endian = endian), bytes, fixed = TRUE), 0)
  }
}
reread <- function(object) unserialize(serialize(object, NULL))

marked <- study
row.names(marked) <- paste("SECRET row", seq_len(nrow(study)))
marked$name <- paste("SECRET name", seq_len(nrow(study)))
marked$income <- marked_number
marked$ward <- rep(c("SECRET east", "SECRET west"), length.out = nrow(study))
marked$code <- factor(seq_len(nrow(study)), c(seq_len(nrow(study)), "SECRET id"))
levels(marked$site)[[3]] <- "SECRET site"
levels(marked$arm)[[4]] <- "SECRET arm"
marked$score <- haven::labelled(marked$score, c("SECRET value" = 9), "SECRET label")
attr(marked, "source") <- "SECRET attribute"
model <- treat ~ age + score + site

test_that("no entry point saves an unused column, a row name, a level or a label", {
  plan <- cf_design(model, marked, id = ~code)
  past <- do.call(cf_pretrain, list(y ~ age + site, marked, ~early, method = "linear"))
  made <- list(
    plan, past, summary(plan), plot(plan),
    do.call(cfmatch, list(model, marked, ~y, repeats = 1, geometry = past)),
    do.call(cf_analyze, list(plan, marked, "y", repeats = 1)),
    cf_match_arms(arm ~ age, subset(marked, name != "SECRET name 1"), "y", "none", repeats = 1),
    do.call(cf_trial_cate, list(marked[1:120, ], past, "treat", strata = ~site))
  )
  for (object in made) expect_unmarked(object)
})

test_that("the covariates of rows that were left out are not saved", {
  rows <- transform(marked, weight = 1, half = gl(2, 120))
  rows[1:2, c("age", "site")] <- list(marked_number, "SECRET site")
  rows$y[[1]] <- NA
  rows$weight[[2]] <- 0
  expect_unmarked(suppressWarnings(quick_fit(
    treat ~ age + site + site:half, rows,
    missing = "drop", sampling_weights = ~weight
  )))
})

test_that("a formula's functions are saved without their surroundings and their source", {
  script <- c(
    "function(rows) { # SECRET comment",
    "  cutoff <- 50",
    "  above <- function(x, limit) { x > limit }",
    "  older <- function(age) above(age, cutoff)",
    "  cfmatch(treat ~ older(age) + sapply(early, function(x) { x^2 }), rows, 'y', repeats = 1)",
    "}"
  )
  fit <- eval(parse(text = script, keep.source = TRUE))(marked)
  expect_unmarked(fit)
  expect_identical(predict(reread(fit), study[1:9, ]), predict(fit, study[1:9, ]))
})

test_that("a table that a formula names serves this session, and is not saved", {
  others <- marked[1:50, ]
  older <- function(age) age > median(others$age)
  for (formula in c(treat ~ early + I(age > median(others$age)), treat ~ early + older(age))) {
    plan <- cf_design(formula, marked)
    expect_unmarked(plan)
    expect_s3_class(as_matchit(plan), "matchit")
    expect_refusal(cf_matched_data(reread(plan), marked), "was not saved with the fit")
  }
})

test_that("the table serves this session, and a saved fit takes it as `data`", {
  fit <- quick_fit(model, marked, geometry = "mahalanobis")
  back <- reread(fit)
  gc()
  expect_identical(fit$data, marked)
  expect_null(back$data)
  expect_identical(cf_matched_data(back, marked), cf_matched_data(fit))
  expect_identical(augment(back, marked), augment(fit))
  expect_identical(cf_by(back, "ward", marked), cf_by(fit, "ward"))
  expect_identical(cf_by(back, "site"), droplevels(cf_by(fit, "site")))
  expect_identical(as_matchit(back, marked)$weights, as_matchit(fit)$weights)
  expect_refusal(cf_matched_data(back), "Give it as `data`")
  expect_refusal(cf_by(back, "ward"), "was not saved")
  expect_identical(tidy(reread(shared$arms)), tidy(shared$arms))
})

test_that("the table is let go with the last fit that holds it", {
  freed <- FALSE
  local({
    rows <- structure(study, tag = new.env(parent = emptyenv()))
    reg.finalizer(attr(rows, "tag"), local(function(tag) freed <<- TRUE, parent.env(environment())))
    cf_design(treat ~ age, rows)
    NULL
  })
  for (time in 1:3) gc()
  expect_true(freed)
})
