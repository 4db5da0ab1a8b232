skip_if_not(cfmatch_available())

model <- mixed
fingerprint <- function(data, formula = model, ...) cf_design(formula, data, ...)$fingerprint
expected <- by_python("cf.design(d, treatment='treat', covariates=mixed).fingerprint")

test_that("every kind of frame gives Python's design", {
  expect_identical(fingerprint(tibble::as_tibble(people)), expected)
  expect_identical(fingerprint(data.table::as.data.table(people)), expected)
  rows <- people
  rows$junk <- as.list(seq_len(200))
  rows$wide <- matrix(1i, 200, 2)
  expect_identical(fingerprint(rows), expected)
  expect_refusal(fingerprint(rows, treat ~ junk), "Column 'junk' is a list")
  expect_refusal(fingerprint(as.matrix(people)), "must be a data frame")
})

test_that("every kind of column gives Python's design", {
  same <- function(...) {
    expect_identical(expect_no_warning(fingerprint(transform(people, ...))), expected)
  }
  same(site = factor(site, c("south", "unused", "NA", "north")))
  same(site = addNA(factor(site)))
  same(treat = treat == 1)
  same(seen = as.POSIXct(seen))
  same(seen = data.table::as.IDate(seen))
  same(seen = as.difftime(as.double(seen) * 24, units = "hours"))
  same(visits = bit64::as.integer64(visits))
  same(visits = haven::labelled(ifelse(is.na(visits), haven::tagged_na("a"), visits), c(none = 0)))
  same(visits = haven::labelled_spss(ifelse(is.na(visits), 99, visits), na_values = 99))
  same(visits = haven::labelled_spss(ifelse(is.na(visits), -2, visits), na_range = c(-9, -1)))
  same(site = haven::labelled_spss(ifelse(is.na(site), "?", site), na_values = "?"))
  for (levels in list(0:1, 1:0)) {
    rows <- transform(people, treat = factor(treat, levels, c("placebo", "drug")[levels + 1]))
    expect_identical(fingerprint(rows, treated = "drug"), expected)
  }
})

test_that("ids come back as they went in", {
  ids <- list(
    bit64::as.integer64("9007199254740993") + 0:199, bit64::as.integer64(1:200),
    factor(people$code, rev(people$code)), as.Date("2020-01-01") + 0:199, c("NA", 2:200),
    as.POSIXct("2020-03-01", tz = "Asia/Tokyo") + 0:199, as.difftime(1:200, units = "weeks"),
    haven::labelled(as.double(1:200), c(first = 1))
  )
  rows <- people
  plain <- cf_design(treat ~ age, rows)$pairs
  for (id in ids) {
    rows$code <- id
    plan <- cf_design(treat ~ age, rows, id = "code")
    expect_identical(plan$units$id, id)
    donors <- match(as.character(plan$pairs$match_id), as.character(id))
    expect_identical(sort(donors), sort(plain$match_id))
  }
})

test_that("row names and covariates come back as they went in", {
  rows <- transform(people, sex = factor(sex, c("m", "f")))
  row.names(rows) <- paste0("p", 1:200)
  fit <- quick_fit(treat ~ sex + seen + visits + smoker, rows)
  expect_identical(row.names(fit$units), row.names(rows))
  expect_identical(row.names(ask(fit, "predict", rows[c(9, 3), ])), c("p9", "p3"))
  shown <- ask(fit, "explain", fit$pairs$id[[1]])
  expect_identical(shown$id[[1]], fit$pairs$id[[1]])
  names <- c("sex", "seen", "visits", "smoker")
  expect_identical(as.list(shown[names]), as.list(rows[shown$id, names]))
  expect_identical(ask(fit, "by", "sex")$sex, factor(c("m", "f"), c("m", "f")))
})

test_that("text in any known encoding is one text", {
  rows <- transform(people, site = ifelse(sex == "m", "Z\u00fcrich", "Gen\u00e8ve"))
  other <- rows
  other$site[1:100] <- iconv(other$site[1:100], "UTF-8", "latin1")
  expect_identical(fingerprint(other), fingerprint(rows))
  expect_true("site=Z\u00fcrich" %in% ask(cf_design(mixed, other), "balance")$covariate)
  other$site[1] <- `Encoding<-`("Z\xfcrich", "UTF-8")
  expect_refusal(fingerprint(other), "unknown encoding")
})

test_that("character columns get Python's checks, and factors are categories", {
  rows <- transform(people, visits = as.character(visits), sex = replace(sex, 1, "M"))
  expect_refusal(fingerprint(rows), "with as.numeric(as.character(x)) for example")
  expect_refusal(fingerprint(rows), "say so: categorical = 'visits'.")
  expect_refusal(fingerprint(rows, treat ~ sex), "differ only in case")
  declared <- treat ~ factor(sex) + visits
  plan <- cf_design(declared, rows, categorical = ~visits, geometry = "euclidean")
  expect_true(all(c("factor(sex)=M", "visits=2") %in% ask(plan, "balance")$covariate))
})

test_that("changing a data.table in place changes no result", {
  rows <- data.table::as.data.table(people)
  plan <- cf_design(treat ~ age, rows)
  data.table::set(rows, 1:200, "age", 0)
  expect_identical(plan$data$age, people$age)
  expect_equal(ask(plan, "balance")$mean_treated, mean(people$age[people$treat == 1]))
})

test_that("a caliper on a difftime is in that column's units", {
  rows <- data.frame(t = c(1, 1, 0, 0), a = c(1, 3, 2, 4))
  rows$wait <- as.difftime(c(0, 10, 2, 12), units = "weeks")
  plan <- cf_design(t ~ a, rows, geometry = "euclidean", k = 2, caliper = c(wait = 2))
  expect_equal(plan$pairs$match_id, c(3, 4))
})
