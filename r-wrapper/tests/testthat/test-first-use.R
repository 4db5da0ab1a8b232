test_that("a row's name finds its unit", {
  row <- which(study$treat == 1)[2]
  expect_equal(cf_explain(shared$fit, rownames(study)[row]), cf_explain(shared$fit, row))
  drawn <- plot(shared$fit, "unit", id = rownames(study)[row])
  expect_match(drawn$labels$title, paste("Unit", row, "and"))
  expect_refusal(cf_explain(shared$fit, "nobody"), "no row named 'nobody'")
})

test_that("predictions for several arms say whose they are", {
  long <- predict(shared$arms, study[c(7, 2), ])
  expect_equal(long$row, rep(1:2, 3))
  expect_equal(long$mu[long$row == 2], predict(shared$arms, study[2, ])$mu)
  expect_equal(predict(shared$arms)$row, shared$arms$units$id)
})

test_that("a loaded fit says that it cannot compute the formula's terms", {
  plan <- cf_design(treat ~ poly(age, 2) + score, study)
  fit <- cf_analyze(plan, study, outcome = "y", repeats = 1)
  reload <- function(x) cf_load(cf_save(x, withr::local_tempfile()))
  expect_refusal(predict(reload(fit), study), "does not hold the formula")
  expect_refusal(cf_analyze(reload(plan), study, outcome = "y"), "does not hold the formula")
  whole <- study
  whole[paste0("poly(age, 2)", 1:2)] <- as.data.frame(unclass(poly(study$age, 2)))
  expect_equal(predict(reload(fit), whole), predict(fit, study))
  expect_output(print(summary(plan)), paste0(" ", signif(mean(study$score[study$treat == 1]), 3)))
})

test_that("a report is spelled as in R, and holds R's notes", {
  twins <- study[c(1:100, 1:100), c("treat", "age", "score")]
  plan <- cf_design(treat ~ ., twins, replace = FALSE)
  html <- readLines(cf_report(plan, withr::local_tempfile(fileext = ".html")), warn = FALSE)
  expect_match(html, "make the design with `id`", all = FALSE)
  expect_match(html, "took age, score", all = FALSE)
})

test_that("MatchIt's options are told what stands in their place", {
  expect_refusal(cf_design(treat ~ age, study, m.order = "data"), "method = 'optimal'")
  expect_refusal(cf_design(treat ~ age, study, s.weights = "age"), "`sampling_weights`")
  expect_refusal(cf_compare_geometries(treat ~ age, study, outcome = "y", ratio = 2), "`k`")
})
