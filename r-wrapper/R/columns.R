# reticulate damages every NA but a double's, so a column crosses as doubles, with its kind.

seconds_a_day <- 86400

pack_column <- function(x, name) {
  packed <- function(kind, values, ...) list(kind = kind, values = array(as.double(values)), ...)
  coded <- function(kind, values, labels) {
    labels <- unique(labels[!is.na(labels)])
    packed(kind, match(values, labels), labels = as.list(utf8(labels, name)))
  }
  timed <- function(kind, seconds) {
    if (any(abs(seconds) > 9e12, na.rm = TRUE)) {
      refuse("Column ", quoted(name), " holds infinite times. Correct them, or make them NA.")
    }
    packed(kind, seconds)
  }
  x <- plain_column(x, name)
  if (is.factor(x)) {
    coded("factor", as.character(x), levels(x))
  } else if (is.character(x)) {
    coded("character", as.vector(x), as.vector(x))
  } else if (inherits(x, "integer64")) {
    packed("integer64", unclass(x))
  } else if (inherits(x, "Date")) {
    timed("time", as.double(x) * seconds_a_day)
  } else if (inherits(x, "POSIXct")) {
    timed("time", as.double(x))
  } else if (inherits(x, "difftime")) {
    timed("duration", as.double(x, units = "secs"))
  } else {
    packed(typeof(x), unclass(x))
  }
}

# One value a row, with haven's user-defined missing values as NA.
plain_column <- function(x, name) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  if (inherits(x, "Surv")) x <- uncensored(x)
  if (!typeof(x) %in% c("double", "integer", "logical", "character") || NCOL(x) != 1) {
    refuse(
      "Column ", quoted(name), " is a ", class(x)[[1]], ", not one number, date or label a row. ",
      "Give each value a column of its own."
    )
  }
  unlabelled(x)
}

unlabelled <- function(x) {
  if (!inherits(x, "haven_labelled")) {
    return(x)
  }
  values <- as.vector(unclass(x))
  range <- attr(x, "na_range")
  values[values %in% attr(x, "na_values")] <- NA
  if (length(range)) values[which(values >= range[[1]] & values <= range[[2]])] <- NA
  values
}

uncensored <- function(x) {
  parts <- unclass(x)
  if (attr(x, "type") != "right" || any(parts[, "status"] != 1, na.rm = TRUE)) refuse_survival()
  ifelse(is.na(parts[, "status"]), NA, parts[, "time"])
}

refuse_survival <- function() {
  refuse(
    "cfmatch compares means, which censored Surv() times would bias. Match without the outcome, ",
    "and fit a survival model to the matched data:\n",
    "  matched <- cf_matched_data(cf_design(treat ~ x1 + x2, data, replace = FALSE))\n",
    "  library(survival)\n",
    "  coxph(Surv(time, event) ~ treat, matched, weights = weight, cluster = set)"
  )
}

utf8 <- function(text, name) {
  # In the C locale, enc2utf8 would spell out the bytes of unmarked UTF-8.
  unmarked <- Encoding(text) == "unknown" & !l10n_info()[["Latin-1"]] & validUTF8(text)
  native <- Encoding(text) == "unknown" & !is.na(iconv(text, "", "UTF-8"))
  broken <- Encoding(text) == "bytes" | !(validUTF8(text) | native | Encoding(text) == "latin1")
  if (any(broken) && !is.null(name)) {
    refuse(
      "Column ", quoted(name), " holds text in an unknown encoding: ", quoted(text[broken][[1]]),
      ". Read the file again with its encoding, or convert it: iconv(x, 'latin1', 'UTF-8')."
    )
  }
  if (any(unmarked)) Encoding(text[unmarked]) <- "UTF-8"
  text[broken] <- iconv(text[broken], "UTF-8", "UTF-8", sub = "byte")
  enc2utf8(text)
}

unpack_column <- function(packed) {
  if (packed$kind == "cells") {
    return(I(lapply(packed$cells, function(cell) if (is.raw(cell)) cell else unpack(cell))))
  }
  values <- as.vector(packed$values)
  labels <- as.character(unlist(packed[["labels"]]))
  if (packed$kind != "integer64" && anyNA(values)) values[is.na(values)] <- NA
  switch(packed$kind,
    double = values,
    integer = as.integer(values),
    logical = as.logical(values),
    character = labels[values],
    factor = structure(as.integer(values), levels = labels, class = "factor"),
    time = .POSIXct(values, "UTC"),
    duration = .difftime(values, "secs"),
    integer64 = {
      loadNamespace("bit64")
      structure(values, class = "integer64")
    }
  )
}

# A column without its rows: the type, levels, zone or units that its values come back with.
prototype <- function(x) {
  if (inherits(x, "POSIXlt")) x <- as.POSIXct(x)
  kept <- c("class", "levels", "tzone", "units", "labels", "label", "na_values", "na_range")
  if (is.null(dim(x)) && is.atomic(x)) {
    `attributes<-`(vector(typeof(x)), attributes(x)[intersect(kept, names(attributes(x)))])
  }
}

# `x` as the type of `like`. Values that are not the column's own, such as ranges, stay as they are.
relabel <- function(x, like) {
  if (is.factor(like)) {
    codes <- match(as.character(x), utf8(levels(like), NULL))
    if (any(is.na(codes) & !is.na(x))) x else `attributes<-`(codes, attributes(like))
  } else if (inherits(x, "POSIXct") && inherits(like, c("Date", "POSIXct"))) {
    unit <- if (inherits(like, "Date")) seconds_a_day else 1
    `attributes<-`(as.vector(as.double(x) / unit, typeof(like)), attributes(like))
  } else if (inherits(x, "difftime") && inherits(like, "difftime")) {
    `units<-`(x, units(like))
  } else if (inherits(like, "integer64") && is.integer(x)) {
    bit64::as.integer64(x)
  } else if (inherits(like, "haven_labelled") && !is.object(x) && mode(x) == mode(like)) {
    `attributes<-`(as.vector(x, typeof(like)), attributes(like))
  } else {
    x
  }
}
