skip_if_not(cfmatch_available())

fit <- quick_fit(k = 2, seed = 1, exact = ~sex, caliper = c(age = 12))

test_that("cfmatch() gives Python's numbers, with NA in every kind of column", {
  expected <- by_python(
    "[fit.estimate, fit.std_error, *fit.conf_int]",
    "fit = cf.match(d, covariates=mixed, k=2, seed=1, exact=['sex'], caliper={'age': 12}, **usual)"
  )
  expect_identical(c(fit$estimate, fit$std_error, fit$conf_int), expected)
  expect_identical(fit$units$cate, by_python("fit.units['cate']"))
  expect_identical(fit$units$id, seq_len(nrow(people)))
  expect_identical(fit$pairs$match_id, by_python("fit.pairs['match_id']") + 1L)
  expect_identical(people$sex[fit$pairs$id], people$sex[fit$pairs$match_id])
  expect_identical(ask(fit, "predict", people[7, ])$cate, by_python("fit.predict(d[6:7])['cate']"))
  expect_identical(ask(fit, "balance")$covariate, by_python("fit.balance().index"))
  expect_identical(ask(fit, "by", "arm")$estimate, by_python("fit.by('arm')['estimate']"))
})

test_that("cf_evaluate() and cf_compare_geometries() give Python's numbers", {
  scores <- cf_evaluate(fit, mu0 = people$age, mu1 = people$age + 1)
  expected <- by_python("scores", "scores = cf.evaluate(fit, mu0=d.age, mu1=d.age + 1)")
  expect_equal(scores, setNames(expected, by_python("scores.index")), tolerance = 0)
  ranked <- cf_compare_geometries(
    mixed, people, "y",
    geometries = list("prognostic", cf_geometry("coordinates", columns = "code")),
    mu0 = "early", mu1 = people$early + 1, repeats = 1
  )
  expected <- by_python("ranked['cnr']", "
ranked = cf.compare_geometries(d, covariates=mixed, mu0='early', mu1=d.early + 1,
    geometries=['prognostic', cf.geometry.Coordinates(['code'])], **usual)")
  expect_identical(ranked$cnr, expected)
  expect_identical(ranked$geometry, by_python("ranked.index"))
})

test_that("a design and its analysis give Python's numbers", {
  plan <- cf_design(mixed, people, id = ~code, replace = FALSE, method = "optimal")
  expected <- by_python("plan.fingerprint", "
plan = cf.design(d, treatment='treat', covariates=mixed, id='code',
    replace=False, method='optimal')")
  expect_identical(plan$fingerprint, expected)
  expect_identical(plan$pairs$match_id, by_python("plan.pairs['match_id']"))
  analysed <- cf_analyze(plan, people[200:1, ], ~y, repeats = 1)
  expect_identical(analysed$estimate, by_python("plan.analyze(d, 'y', repeats=1).estimate"))
  expect_identical(analysed$units$id, rev(people$code))
})

test_that("cf_match_arms() gives Python's numbers, under the factor's own levels", {
  rows <- transform(people, arm = factor(arm, c("none", "unused", "low", "high")))
  chances <- c(none = 0.3, low = 0.3, high = 0.4)
  arms <- cf_match_arms(arm ~ age, rows, "y", "none", repeats = 1, propensity_model = chances)
  expected <- by_python("arms.contrasts['estimate']", "
arms = cf.match_arms(d.astype({'arm': pd.CategoricalDtype(['none', 'low', 'high'])}),
    treatment='arm', control='none', outcome='y', covariates=['age'], repeats=1,
    propensity_model={'none': 0.3, 'low': 0.3, 'high': 0.4})")
  expect_identical(arms$contrasts$estimate, expected)
  expect_identical(levels(arms$contrasts$against), levels(rows$arm))
  expect_identical(arms$units$received[1:200], rows$arm)
  expect_identical(arms$pairs$id, by_python("arms.pairs['id']") + 1L)
})

test_that("a history and a trial give Python's numbers", {
  history <- people[people$treat == 0, ]
  past <- cf_pretrain(y ~ age + visits + site + I(age^2), history, ~early, method = "linear")
  trial <- cf_trial_cate(people, past, ~treat, strata = ~sex)
  expected <- by_python("[trial.estimate, trial.std_error]", "
e = d.assign(**{'I(age^2)': d.age ** 2})
past = cf.pretrain(e[e.treat == 0], covariates=['age', 'visits', 'site', 'I(age^2)'],
    surrogates=['early'], outcome='y', method='linear')
trial = cf.trial_cate(e, past, treatment='treat', strata='sex')")
  expect_identical(c(trial$estimate, trial$std_error), expected)
  expect_identical(ask(trial, "predict", people)$cate, by_python("trial.predict(e)['cate']"))
  on_index <- cf_trial_cate(people[names(people) != "y"], past, "treat")
  expected <- by_python("cf.trial_cate(e.drop(columns='y'), past, treatment='treat').estimate")
  expect_identical(on_index$estimate, expected)
  expected <- "cf.design(e, treatment='treat', covariates=['sex'], geometry=past).fingerprint"
  expect_identical(cf_design(treat ~ sex, people, geometry = past)$fingerprint, by_python(expected))
})

test_that("the kernels agree with their definitions, counting rows from 1", {
  z <- withr::with_seed(1, matrix(rnorm(60), 20))
  arm <- rep(c(TRUE, FALSE), 10)
  apart <- unname(as.matrix(dist(z %*% diag(1:3), "manhattan")))
  apart[outer(arm, arm, "==")] <- Inf
  near <- cf_knn(z, arm, 2, weights = 1:3)
  expect_identical(near$indices, t(apply(apart, 1, order))[, 1:2])
  expect_equal(near$distances, t(apply(apart, 1, sort))[, 1:2])
  expect_identical(dim(cf_knn(z[, 1], arm, 1, weights = 2)$indices), c(20L, 1L))
  true <- abs(outer(z[, 1], z[, 1], "-")) + 2 * abs(outer(z[, 2], z[, 2], "-"))
  chosen <- matrix(true[cbind(1:20, c(near$indices))], 20)
  expect_equal(cf_counterfactual_distance(z[, 1], z[, 2], near$indices, w1 = 2), chosen)
  best <- vapply(1:20, function(i) mean(sort(true[i, arm != arm[i]])[1:2]), 0)
  regret <- cf_neighbor_regret(z[, 1], z[, 2], arm, near$indices, w1 = 2)
  expect_equal(regret, rowMeans(chosen) - best)
  bounds <- cbind(near$distances[, 1]^2 + 4, rowMeans(near$distances)^2 + 2)
  expect_identical(cf_adaptive_k(near$distances, 4)$k, apply(bounds, 1, which.min))
  expect_refusal(cf_neighbor_regret(z[, 1], z[, 2], arm, near$indices - 1), "from 1 to 20")
})
