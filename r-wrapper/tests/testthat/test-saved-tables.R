# A cohort as people save it, read with R's defaults: the clean answer, or the cause.
skip_if_not(cfmatch_available())

clean <- withr::with_seed(1, data.frame(
  id = 1:120, t = sample(rep(c(0, 0, 1), 40)), sex = rbinom(120, 1, 0.5),
  age = sample(20:80, 120, TRUE), v = sample(rep(0:29, 4)) * 10.1 + 900,
  y = sample(100:200, 120, TRUE)
))
days <- as.Date("2020-01-03") + round(clean$v - 900)
saved <- function(v = clean$v, sep = ",") {
  cells <- replace(clean, "v", list(v))
  if (sep == ",") cells$v <- ifelse(grepl(",", v, useBytes = TRUE), paste0('"', v, '"'), cells$v)
  c(paste(names(cells), collapse = sep), do.call(paste, c(cells, sep = sep)))
}
read <- function(lines, reader = read.csv, ...) {
  path <- withr::local_tempfile()
  writeLines(lines, path, useBytes = TRUE)
  reader(path, ...)
}
points <- sprintf("%.1f", clean$v)
commas <- chartr(".", ",", points)
plain <- saved(points)

plan <- function(data, formula = t ~ age, ...) cf_design(formula, data, geometry = "euclidean", ...)
roles <- list(
  covariate = function(data) plan(data, t ~ age + v),
  caliper = function(data) plan(data, caliper = c(v = 100)),
  outcome = function(data) cfmatch(t ~ age, data, "v"),
  weights = function(data) plan(data, sampling_weights = "v"),
  exact = function(data) plan(data, exact = "v")
)
refused <- function(lines, cause, reader = read.csv, uses = names(roles)) {
  for (role in roles[uses]) expect_refusal(role(read(lines, reader)), cause)
  # A factor is categorical, so only the roles that need numbers can refuse one.
  factors <- read(lines, reader, stringsAsFactors = TRUE)
  for (role in roles[setdiff(uses, c("covariate", "exact"))]) expect_refusal(role(factors), cause)
}

test_that("a harmless layout gives the clean design", {
  expected <- roles$covariate(read(plain))$fingerprint
  same <- function(...) expect_identical(roles$covariate(read(...))$fingerprint, expected)
  same(saved(commas, ";"), read.csv2)
  same(c(plain[1:9], "", ",,,,,", plain[-(1:9)], ",,,,,"), stringsAsFactors = TRUE)
  same(c(paste0("\ufeff", plain[[1]]), plain[-1]))
  same(gsub(",", " , ", plain))
  same(paste0(plain, ","))
})

test_that("a misread layout is refused with its cause", {
  refused(saved(points, ";"), "separator")
  refused(saved(commas, ";"), "separator", uses = "covariate")
  refused(plain, "separator", read.csv2, "covariate")
  refused(c("Cohort,,,,,", plain), "real header is in a lower row")
  refused(c("Cohort;;;;;", saved(commas, ";")), "real header", read.csv2, "covariate")
  refused(append(plain, ",0/1,0/1,years,mg,mmHg", 1), "row of units")
  refused(append(plain, plain[[1]], 50), "header is repeated at row 50")
  refused(c(plain, "Total,40,60,6000,125580,18000"), "row of totals")
  data <- read(append(plain, ",,,years,mg,mmHg", 1))
  expect_refusal(plan(data, missing = "drop"), "row of units")
  names(data)[[2]] <- "X...t"
  expect_refusal(plan(data), "byte-order mark")
})

test_that("spelled numbers and dates are refused as text, and as factors that must be numbers", {
  sized <- c("covariate", "caliper", "outcome", "weights")
  numbers <- list(commas, prettyNum(points, big.mark = ","), paste0(points, "%"))
  for (v in numbers) refused(saved(v), "is not a number", uses = sized)
  refused(saved(points, ";"), "another decimal mark", read.csv2, sized)
  for (marker in c("n/a", ".")) refused(saved(replace(points, 5:9, marker)), quoted(marker))
  refused(saved(replace(clean$sex, 5:9, "n/a")), "'n/a'")
  for (format in c("%d/%m/%Y", "%d.%m.%y", "%d Jan %Y")) {
    refused(saved(format(days, format)), "dates or times as text", uses = sized)
  }
  refused(saved(format(days, "%Y%m%d")), "yyyymmdd", uses = sized[1:3])
  refused(saved(c("yes", "no", "Y")), "several ways", uses = c("covariate", "exact"))
})

test_that("Latin-1 text is refused, or is the same text", {
  lines <- iconv(saved(ifelse(clean$sex, "Z\u00fcrich", "Bern")), "UTF-8", "latin1")
  expect_error(roles$covariate(read(lines)), "unknown encoding|invalid multibyte")
  balance <- ask(roles$covariate(read(lines, encoding = "latin1")), "balance")
  expect_true("v=Z\u00fcrich" %in% balance$covariate)
})

test_that("a factor is categorical, whatever its levels", {
  levels <- function(v, formula = t ~ v, ...) {
    nrow(ask(plan(replace(clean, "v", list(v)), formula, ...), "balance"))
  }
  expect_equal(levels(factor(1:12)), 12)
  expect_equal(levels(factor(c("0.5", "1", "2", "3+"))), 4)
  expect_equal(levels(cut(clean$v, 12)), 12)
  spellings <- list(
    c("0%", "50%", "100%"), c("1", "2", "3a", "3b"), c("0,5", "1,5", "2,5"), 1:12 / 4,
    c("yes", "no", "Y"), c("a", "b", "n/a"), c("AA", "Aa", "aa"), format(days[1:12], "%d/%m/%Y")
  )
  for (labels in lapply(spellings, unique)) {
    v <- factor(rep_len(labels, 120), labels)
    expect_equal(levels(v), length(labels))
    pairs <- plan(replace(clean, "v", list(v)), exact = ~v)$pairs
    expect_identical(v[pairs$id], v[pairs$match_id])
  }
  expect_equal(levels(1:12 / 4, t ~ factor(v)), 12)
})
