# The code in a message is R, and does what the message says.
skip_if_not(cfmatch_available())

said <- function(code) conditionMessage(expect_error(code, class = "cfmatch_input_error"))

# The part of a refusal that `pattern` captures.
advice <- function(code, pattern) {
  text <- said(code)
  expect_match(text, pattern, perl = TRUE)
  regmatches(text, regexec(pattern, text, perl = TRUE))[[1]][[2]]
}

# The arguments that such a part spells out.
advised <- function(code, pattern) eval(str2lang(paste0("list(", advice(code, pattern), ")")))

plan <- function(data, formula = treat ~ age, ...) cf_design(formula, data, ...)

test_that("the advice for an Alive/Dead outcome gives the risk of death", {
  died <- replace(study$y > 6, 3:4, NA)
  status <- replace(ifelse(died, "Dead", "Alive"), 3, "")
  for (column in list(factor(status), replace(status, which(died)[[1]], " dead"))) {
    data <- replace(study, "y", list(column))
    eval(str2lang(advice(quick_fit(treat ~ age, data, missing = "drop"), "'dead', run:\n(.*)")))
    expect_identical(data$y, as.double(died))
  }
})

test_that("the advice for numbers in a factor gives the numbers, and not the codes", {
  x <- factor(round(study$y, 2))
  code <- advice(quick_fit(treat ~ age, transform(study, y = x)), "with (as.num.*) for example")
  expect_identical(eval(str2lang(code)), round(study$y, 2))
})

test_that("an argument that a refusal spells out ends that refusal", {
  follow <- function(pattern, ...) {
    more <- advised(plan(...), pattern)
    expect_s3_class(suppressWarnings(do.call(plan, c(list(...), more))), "cfmatch_design")
  }
  arms <- list(
    study$treat + 1L, study$treat + 0.5, c("it's", "a \"b\"")[study$treat + 1],
    factor(study$treat, labels = c("no", "yes")), as.Date("2020-01-01") + study$treat
  )
  for (arm in arms) follow(" or (treated = .*)[.]$", replace(study, "treat", list(arm)))
  follow("Pass (.*) to leave", transform(study, treat = replace(treat, 1, NA)))
  follow("say so: (.*)[.]$", transform(study, age = paste0(round(age, -1), ".5")))
  follow("say so: (.*)[.]$", transform(study, age = replace(age, 1:5, 9999)))
})

test_that("a model or a geometry that a refusal suggests can be made", {
  model <- advice(quick_fit(outcome_model = "ridge"), "such as (.*), not")
  expect_s3_class(eval(str2lang(model)), "sklearn.linear_model._ridge.Ridge")
  geometry <- cf_geometry("hybrid", stretch = 1)
  part <- eval(str2lang(advice(quick_fit(geometry = geometry), "Use a (.*)[.]$")))
  expect_identical(part, cf_geometry("stretch"))
  spelled <- reticulate::import("cfmatch.r.spelling")$message("geometry=PCA(components=6)")
  geometry <- eval(str2lang(paste0("list(", spelled, ")")))$geometry
  expect_s3_class(plan(people, mixed, geometry = geometry), "cfmatch_design")
})

test_that("a call that a refusal suggests runs", {
  fit <- unserialize(serialize(shared$fit, NULL))
  data <- study
  code <- advice(cf_by(fit, "site"), "again: (.*)[.]$")
  expect_identical(eval(str2lang(code)), cf_by(shared$fit, "site"))
  id <- which(study$treat == 1)[[1]]
  expect_s3_class(eval(str2lang(advice(plot(fit, "unit"), ": (plot.*)[.]$"))), "ggplot")

  data <- with(study, data.frame(treat, x1 = age, x2 = score, time = exp(y / 5), event = early > 0))
  code <- advice(cfmatch(treat ~ x1, data, Surv(time, event)), "(?s)data:\n(.*)")
  if (!"package:survival" %in% search()) withr::defer(detach("package:survival"))
  expect_s3_class(eval(parse(text = code)), "coxph")
})
