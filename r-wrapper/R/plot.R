#' Plot a fit, a design or a representation
#'
#' Each plot is a ggplot of the tables that Python's plot draws, so `+` restyles it and
#' [ggplot2::ggsave()] writes it.
#'
#' | Object | Kinds, the default first |
#' |---|---|
#' | [cfmatch()] | balance, overlap, geometry, effects, support, sensitivity, unit |
#' | [cf_design()] | balance, overlap |
#' | [cf_match_arms()] | contrasts, balance, overlap |
#' | [cf_trial_cate()] | effects, targeting, overlap, training |
#' | [cf_pretrain()] | training, overlap |
#'
#' @param x Any cfmatch object.
#' @param kind One of the kinds in the table, as a string.
#' @param ... `id` for `"unit"`, `trial` for a representation's `"overlap"`, `rho` and
#'   `benchmarks` for `"sensitivity"`, and `rows = FALSE` to draw no single unit.
#' @return A ggplot.
#' @examplesIf cfmatch_available()
#' design <- cf_design(am ~ hp + qsec, mtcars)
#' plot(design)
#' plot(design, "overlap") + ggplot2::labs(title = "Manual and automatic cars")
#' @export
plot.cfmatch_object <- function(x, kind = NULL, ...) {
  options <- list(...)
  options[["id"]] <- unit_id(x, options[["id"]])
  draw_chart(do.call(ask, c(list(x, "_chart", kind), options)))
}

# Letters of the base size, 10 points, in an inch.
letters_per_inch <- 14

draw_chart <- function(chart) {
  room <- chart$width * letters_per_inch
  keys <- as.character(seq_along(chart$layers))
  ggplot2::ggplot() +
    unname(Map(draw_layer, chart$layers, keys)) +
    draw_legend(chart$layers, keys, room) +
    draw_axis(ggplot2::scale_x_continuous, chart$x) +
    draw_axis(ggplot2::scale_y_continuous, chart$y) +
    ggplot2::coord_cartesian(unlist(chart$x$limits), unlist(chart$y$limits)) +
    ggplot2::labs(
      title = wrap(chart$title, 0.8 * room),
      subtitle = wrap(chart$subtitle, 1.05 * room),
      x = wrap(chart$x$label, 0.75 * room),
      y = wrap(chart$y$label, 0.55 * chart$height * letters_per_inch)
    ) +
    ggplot2::theme_minimal(base_size = 10) +
    ggplot2::theme(
      plot.title.position = "plot",
      plot.subtitle = ggplot2::element_text(size = 9, colour = "grey30"),
      plot.background = ggplot2::element_rect(fill = "white", colour = NA),
      plot.margin = ggplot2::margin(8, 14, 6, 8),
      panel.grid.minor = ggplot2::element_blank(),
      legend.position = "bottom",
      legend.location = "plot",
      legend.key.height = ggplot2::unit(11, "pt"),
      legend.key.width = ggplot2::unit(22, "pt")
    )
}

wrap <- function(text, width) {
  if (nzchar(text)) paste(strwrap(text, width), collapse = "\n")
}

# Every layer maps its own key to alpha. That gives one legend, whatever the marks.
draw_layer <- function(layer, key) {
  table <- layer$table
  if (layer$mark == "line" && nrow(table) == 1) table <- table[c(1, 1), ] # or ggplot2 complains
  sizes <- if (is.null(table[["size"]])) 1 else table[["size"]]
  table$size <- NULL
  names <- lapply(stats::setNames(c(names(table), "key"), c(aesthetics(layer), "alpha")), as.name)
  table$key <- key
  stroke <- list(
    colour = layer$color, linewidth = 0.6 * layer$size, key_glyph = "path",
    linetype = if (layer$dashed) "dashed" else "solid"
  )
  area <- list(fill = layer$color, colour = NA)
  shapes <- c(circle = 16, ring = 1, square = 15, diamond = 18, triangle = 17, cross = 4)
  # R draws a diamond smaller than the other shapes.
  size <- 2.1 * layer$size * sizes * if (layer$marker == "diamond") 1.4 else 1
  mark <- switch(layer$mark,
    points = list(
      ggplot2::geom_point,
      colour = layer$color, shape = shapes[[layer$marker]], size = size
    ),
    line = c(ggplot2::geom_path, stroke),
    segments = c(ggplot2::geom_segment, stroke),
    vlines = c(ggplot2::geom_vline, stroke),
    hlines = c(ggplot2::geom_hline, stroke),
    ribbon = c(ggplot2::geom_ribbon, area),
    bars = c(ggplot2::geom_rect, area)
  )
  shown <- if (nzchar(layer$label)) NA else FALSE
  mapping <- do.call(ggplot2::aes, names)
  do.call(mark[[1]], c(list(mapping = mapping, data = table, show.legend = shown), mark[-1]))
}

aesthetics <- function(layer) {
  switch(layer$mark,
    vlines = "xintercept",
    hlines = "yintercept",
    setdiff(names(layer$table), "size")
  )
}

draw_legend <- function(layers, keys, room) {
  labels <- vapply(layers, `[[`, "", "label")
  alphas <- stats::setNames(vapply(layers, `[[`, 0, "alpha"), keys)
  points <- vapply(layers, `[[`, "", "mark") == "points"
  shown <- nzchar(labels)
  widths <- nchar(labels[shown], "width") + 6
  columns <- if (sum(widths) <= room) sum(shown) else room %/% max(widths)
  ggplot2::scale_alpha_manual(
    name = NULL, values = alphas, breaks = keys[shown],
    labels = vapply(labels[shown], wrap, "", room - 6, USE.NAMES = FALSE),
    guide = ggplot2::guide_legend(
      ncol = max(columns, 1),
      override.aes = list(alpha = ifelse(points, 1, alphas)[shown], size = 2.3)
    )
  )
}

draw_axis <- function(scale, axis) {
  numbers <- function(x) {
    text <- format(
      zapsmall(x) * if (axis$percent) 100 else 1,
      big.mark = ",", trim = TRUE, scientific = 8, drop0trailing = TRUE
    )
    if (axis$percent) sprintf("%s%%", text) else text
  }
  scale(
    breaks = if (is.null(axis$ticks)) ggplot2::waiver() else unlist(axis$ticks),
    labels = if (is.null(axis$names)) numbers else unlist(axis$names),
    expand = ggplot2::expansion(if (is.null(axis$limits)) 0.05 else 0)
  )
}
