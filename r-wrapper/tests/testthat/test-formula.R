skip_if_not(cfmatch_available())

columns_of <- function(formula, data) recipe_columns(read_formula(formula, data), data)

test_that("terms give the columns of model.matrix, and keep rows with NA", {
  rows <- people
  rows$`my age` <- rows$age
  rows$scores <- cbind(a = rows$early, b = rows$y)
  formula <- ~ poly(`my age`, 2) + I(age^2) + scores + age:visits + sex:early +
    splines::ns(y, 2) - 1
  expected <- model.matrix(formula, model.frame(formula, rows, na.action = na.pass))
  found <- do.call(cbind, lapply(columns_of(formula, rows), as.vector))
  expect_setequal(colnames(found), sub("early:(sex.)", "\\1:early", colnames(expected)))
  expect_equal(found[, colnames(expected)], expected, ignore_attr = TRUE)
  expect_named(columns_of(~`my age`, rows), "my age")
  crossed <- columns_of(~ sex * site, people)$`sex:site`
  cells <- interaction(people$sex, people$site, sep = ":")
  expect_identical(as.character(crossed), as.character(cells))
})

test_that("predict repeats poly(), scale() and constants as they were in the fit", {
  cutoff <- 50
  formula <- treat ~ poly(age, 2) + scale(early) + I(age > cutoff) + sex:age
  fit <- quick_fit(formula)
  everyone <- ask(fit, "predict", people)$cate
  cutoff <- 0
  expect_equal(ask(fit, "predict", people[4, c("age", "early", "sex")])$cate, everyone[4])
  expect_gt(sd(everyone), 0)
  expect_refusal(ask(fit, "predict", people["early"]), "Column 'age' is not in the table")
  expect_refusal(ask(fit, "predict", transform(people, sex = "x")), "holds 'x'")
})

test_that("a term that depends on the other rows is refused on new rows", {
  fit <- quick_fit(treat ~ I(age - mean(age)))
  expect_refusal(ask(fit, "predict", people[1:5, ]), "'I(age - mean(age))' depends on the other")
  expect_identical(nrow(ask(fit, "by", "sex")), 2L)
})

test_that("the dot leaves out columns with a role, and the summary lists what it took", {
  rows <- transform(people[c("treat", "y", "age", "sex", "code", "early")], w = 1, g = 1:50)
  fit <- quick_fit(
    treat ~ . - early, rows, ~ log(y),
    id = ~code, sampling_weights = "w", cluster = ~g
  )
  expect_identical(fit$roles$covariates, c("age", "sex"))
  expect_match(fit$text, "`.` took age, sex.", fixed = TRUE)
  expect_equal(fit$units$outcome, log(people$y))
})

test_that("formulas that would mislead are refused", {
  outside <- people$age
  expect_refusal(quick_fit(treat ~ age + I(y^2)), "'y', which gives the outcome")
  expect_refusal(quick_fit(treat ~ y, outcome = ~ log(y)), "'y', which gives the outcome")
  expect_refusal(quick_fit(treat ~ log(outside)), "'outside' from outside `data`")
  expect_refusal(quick_fit(treat ~ agee), "Did you mean 'age'?")
  expect_refusal(quick_fit(treat ~ log(agee)), "Did you mean 'age'?")
  expect_refusal(quick_fit(outcome = "yy"), "Did you mean 'y'?")
  expect_refusal(quick_fit(treat ~ age | sex), "exact = ~group")
  expect_refusal(quick_fit(treat ~ 1), "The formula has no covariates")
  expect_refusal(quick_fit(~age), "two sides")
  expect_refusal(quick_fit(data = cbind(people, age = 1)), "2 columns named 'age'")
})

test_that("a censored outcome is refused, pointing to the matched data", {
  rows <- people
  rows$time <- survival::Surv(rows$age, rows$sex == "m")
  expect_refusal(cfmatch(treat ~ early, rows, "time"), "cf_matched_data(")
  expect_refusal(cfmatch(treat ~ early, rows, rows$time), "cf_matched_data(")
  expect_refusal(cfmatch(treat ~ early, rows, Surv(age, smoker)), "cf_matched_data(")
  expect_refusal(cfmatch(treat ~ early, rows, ~ survival::Surv(age, smoker)), "cf_matched_data(")
  expect_identical(quick_fit(treat ~ early, rows, ~ survival::Surv(age))$units$outcome, rows$age)
})
