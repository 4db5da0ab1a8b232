# What people do to a sound frame before they match: none of it is refused, or changes a number.
skip_if_not(cfmatch_available())

draw_frame <- function(n = 120) {
  data.frame(
    treat = rbinom(n, 1, 0.4), age = sample(20:80, n, TRUE), score = sample(0:9, n, TRUE),
    dose = factor(sample(c("0%", "50%", "100%"), n, TRUE), c("0%", "50%", "100%")),
    y = rpois(n, 30), postcode = sample(10000:99999, n)
  )
}

handlings <- list(
  filter = function(rows) rows[-1, ][rows$age[-1] > 22, ],
  rbind = function(rows) rbind(rows[-(1:40), ], rows[1:40, ]),
  named_rbind = function(rows) do.call(rbind, split(rows, rows$dose)),
  sample = function(rows) rows[sample(nrow(rows), nrow(rows) - 5), ],
  names = function(rows) `row.names<-`(rows, paste0("p", sample(nrow(rows)))),
  numbers_as_names = function(rows) `row.names<-`(rows, as.character(sample(1e4, nrow(rows)))),
  empty_last = function(rows) replace(rows, "later", NA_real_),
  odd_column = function(rows) replace(rows, "remark", list(as.list(rep("1,5", nrow(rows)))))
)

test_that("filters, rbind, sampling, row names and unused columns change no number", {
  model <- treat ~ age + score + dose
  used <- c(all.vars(model), "y")
  withr::local_seed(1)
  for (time in 1:16) {
    rows <- draw_frame()
    steps <- c(names(handlings)[time %% 8 + 1], sample(names(handlings), 3))
    for (step in steps) rows <- handlings[[step]](rows)
    bare <- list2DF(as.list(rows[used]))
    plans <- lapply(list(rows, bare), function(data) cf_design(model, data, geometry = "euclidean"))
    expect_identical(plans[[1]]$pairs, plans[[2]]$pairs, label = toString(steps))
    if (time %% 8 == 0) {
      fits <- lapply(list(rows, bare), function(data) quick_fit(model, data, folds = 3))
      expect_identical(tidy(fits[[1]]), tidy(fits[[2]]), label = toString(steps))
    }
  }
})

test_that("every entry point takes named rows beside an empty last column", {
  rows <- handlings$empty_last(study)
  expect_identical(cf_design(treat ~ age + score, rows, replace = FALSE)$pairs, shared$design$pairs)
  expect_identical(tidy(quick_fit(treat ~ age + score, rows)), tidy(shared$fit))
  arms <- cf_match_arms(arm ~ age + score, rows, "y", "none", repeats = 1)
  expect_identical(tidy(arms), tidy(shared$arms))
  past <- cf_pretrain(y ~ age + score, rows, ~early, method = "linear")
  expect_identical(tidy(cf_trial_cate(rows[1:120, ], past, "treat")), tidy(shared$trial))
})
