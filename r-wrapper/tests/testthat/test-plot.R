skip_if_not(cfmatch_available())

test_that("every kind draws in silence, with a legend key for each label", {
  withr::local_pdf(NULL)
  kinds <- list(
    fit = c("balance", "overlap", "geometry", "effects", "support", "sensitivity"),
    design = c("balance", "overlap"), arms = c("contrasts", "balance", "overlap"),
    trial = c("effects", "targeting", "overlap", "training"), history = "training"
  )
  for (name in names(kinds)) {
    for (kind in kinds[[name]]) {
      expect_silent(built <- ggplot2::ggplot_build(plot(shared[[name]], kind)))
      labels <- vapply(ask(shared[[name]], "_chart", kind)$layers, `[[`, "", "label")
      expect_equal(ggplot2::get_guide_data(built, "alpha")$.label, labels[nzchar(labels)])
    }
  }
  expect_s3_class(plot(shared$history, "overlap", trial = study), "ggplot")
  expect_error(plot(shared$design, "effects"), "balance", class = "cfmatch_error")
})

test_that("the marks lie where Python's do", {
  drawn <- plot(shared$fit, "geometry")
  layers <- from_python(shared$py_usual$`_chart`("geometry")$layers)
  for (i in seq_along(layers)) {
    expect_equal(ggplot2::get_layer_data(drawn, i)$y, layers[[i]]$table$y)
  }
})

test_that("a unit's plot names rows as R numbers them", {
  row <- which(study$treat == 1)[1]
  drawn <- plot(shared$fit, "unit", id = row)
  expect_match(drawn$labels$title, paste("Unit", row, "and"))
  shown <- as.integer(sub(" .*", "", ggplot2::get_guide_data(drawn, "y")$.label))
  expect_true(all(shown %in% cf_explain(shared$fit, row)$id))
})
