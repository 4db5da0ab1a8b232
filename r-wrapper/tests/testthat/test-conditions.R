skip_if_not(cfmatch_available())

test_that("errors speak R, and count rows from 1", {
  gaps <- transform(people, y = replace(y, c(1, 10), NA))
  error <- expect_refusal(quick_fit(data = gaps), "(at rows 1 and 10). Pass missing = 'drop' to")
  expect_s3_class(error, "cfmatch_error")
  expect_no_match(conditionMessage(error), "Traceback|py_last_error")
  expect_refusal(quick_fit(replace = "no"), "Use TRUE or FALSE.")
  expect_refusal(quick_fit(abstain = -1), "'auto', NULL, or")
  expect_refusal(quick_fit(k = 1.5), "k is 1.5.")
  expect_refusal(quick_fit(ratio = 2), "no argument 'ratio'. Did you mean `k`?")
  expect_refusal(quick_fit(caliper = 0.2), "caliper = c(age = 5)")
  expect_refusal(quick_fit(cluster = people$code), "one column's name")
  expect_refusal(cf_design(mixed, people, geometry = "auto"), "Use cfmatch(), or")
  expect_refusal(quick_fit(geometry = cf_geometry("pca", size = 1)), "no argument 'size'")
  expect_refusal(cfmatch(mixed, people, re78), "Give a name in quotes")
})

test_that("the user's own names and values are not respelled", {
  rows <- people
  rows[["None k=1"]] <- ifelse(rows$treat == 1, "True", "at position 3 ['a']")
  expect_refusal(
    cf_design(`None k=1` ~ age, rows),
    "Column 'None k=1' holds 'True' and \"at position 3 ['a']\". Say which"
  )
  rows$method <- ifelse(rows$sex == "m", "None", "False")
  expect_match(cf_design(treat ~ method, rows)$text, "(method=False)", fixed = TRUE)
})

test_that("printed text speaks R", {
  expect_match(cf_design(treat ~ sex, people, replace = FALSE)$text, "with\\s+`id`")
})

test_that("warnings are classed conditions, each time", {
  for (time in 1:2) {
    expect_warning(
      cf_design(mixed, people, caliper = c(age = 0.1)), "not the ATT",
      class = "cfmatch_warning"
    )
  }
})

test_that("poor overlap and a failing model have their own classes", {
  rows <- transform(people, age = age + 30 * treat)
  expect_error(quick_fit(treat ~ age, rows, estimand = "ATE"), class = "cfmatch_overlap_error")
  broken <- reticulate::import("sklearn.linear_model")$Ridge(alpha = -1)
  expect_error(quick_fit(outcome_model = broken), "alpha", class = "cfmatch_error")
})

test_that("progress shows when asked for", {
  shown <- reticulate::py_capture_output(quick_fit(treat ~ age, progress = TRUE))
  expect_match(shown, "%|", fixed = TRUE)
})
