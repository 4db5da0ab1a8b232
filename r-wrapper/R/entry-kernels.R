#' The search and its scores, on matrices
#'
#' `cf_knn()` finds each row's `k` nearest rows in the other arm, exactly.
#' `cf_counterfactual_distance()` is the distance in true mean outcomes from each row to its
#' neighbours. `cf_neighbor_regret()` is its mean, less that to the best `k` donors.
#' `cf_adaptive_k()` chooses each row's `k` to minimise a bound on the error.
#'
#' @param z A numeric matrix, with a row for each unit.
#' @param arm A logical or 0/1 vector.
#' @param k How many neighbours.
#' @param mu0,mu1 Each row's mean outcome, without and with treatment.
#' @param indices,distances Matrices with a row for each unit, nearest first, as from `cf_knn()`.
#' @param noise_variance The outcome's variance: one number, or one for each row.
#' @param ... Options, by name. For `cf_knn()`: `metric` (`"l1"` or `"l2"`), the columns' `weights`,
#'   `slack` and `threads`. For the distance and the regret: the arms' weights `w0` and `w1`. For
#'   `cf_adaptive_k()`: `epsilon`, `weight` and `max_rmse`.
#' @return `cf_knn()`: a list of the matrices `indices` (row numbers) and `distances`.
#'   `cf_counterfactual_distance()`: a matrix. `cf_neighbor_regret()`: a vector. `cf_adaptive_k()`:
#'   a data frame of `k`, `rmse` and `abstain`.
#' @examplesIf cfmatch_available()
#' near <- cf_knn(scale(mtcars[c("hp", "wt")]), mtcars$am, k = 3)
#' head(cf_counterfactual_distance(mtcars$mpg, mtcars$mpg + 1, near$indices))
#' mean(cf_neighbor_regret(mtcars$mpg, mtcars$mpg + 1, mtcars$am, near$indices))
#' head(cf_adaptive_k(near$distances, noise_variance = 1))
#' @export
cf_knn <- function(z, arm, k, ...) {
  options <- list(k = k, ...)
  options$weights <- as_array(options[["weights"]], "weights")
  if (is.numeric(z) && is.null(dim(z))) z <- matrix(z)
  unpack(call_python("r.bridge.knn", c(arrays(z = z, arm = arm), options)))
}

#' @rdname cf_knn
#' @export
cf_counterfactual_distance <- function(mu0, mu1, indices, ...) {
  given <- arrays(mu0 = mu0, mu1 = mu1, indices = indices)
  unpack(call_python("r.bridge.from_one", c(list("counterfactual_distance", ...), given)))
}

#' @rdname cf_knn
#' @export
cf_neighbor_regret <- function(mu0, mu1, arm, indices, ...) {
  given <- arrays(mu0 = mu0, mu1 = mu1, arm = arm, indices = indices)
  unpack(call_python("r.bridge.from_one", c(list("neighbor_regret", ...), given)))
}

#' @rdname cf_knn
#' @export
cf_adaptive_k <- function(distances, noise_variance, ...) {
  if (length(noise_variance) == 1) noise_variance <- rep(noise_variance, NROW(distances))
  given <- arrays(distances = distances, noise_variance = noise_variance)
  found <- unpack(call_python("kernels.adaptive_k", c(given, list(...))))
  data.frame(k = found[[1]], rmse = found[[2]], abstain = found[[3]])
}
