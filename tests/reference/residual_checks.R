# Writes residual_checks.json: DHARMa's, spdep's and lmtest's results on given numbers.
# Run from this folder: Rscript residual_checks.R
set.seed(1)
n <- 40
coords <- round(matrix(runif(2 * n), n), 3)
e <- round(rexp(n) + 2 * coords[, 1], 3)
time <- sample(n)
mu <- rexp(n, 1 / 2)
simulated <- matrix(rpois(n * 39, mu), n)
observed <- rnbinom(n, mu = mu, size = 2)
amounts <- round(observed + runif(n, 0.01, 0.99), 2)

counts <- DHARMa::createDHARMa(simulated, observed, mu, integerResponse = TRUE)
continuous <- DHARMa::createDHARMa(simulated, amounts, mu)
numbers <- function(test) unname(c(test$statistic, test$p.value))
sides <- function(f) sapply(c("two.sided", "greater", "less"), f, simplify = FALSE)
moran <- function(weights) sides(function(side) {
  test <- spdep::moran.test(e, weights, alternative = side)
  unname(c(test$estimate, test$p.value))
})
inverse <- 1 / as.matrix(dist(coords))
diag(inverse) <- 0

jsonlite::write_json(list(
  coords = coords, e = e, time = time, simulated = simulated, observed = observed, amounts = amounts,
  pit = continuous$scaledResiduals,
  uniformity = numbers(suppressWarnings(DHARMa::testUniformity(counts, plot = FALSE))),
  count_pit = counts$scaledResiduals,
  dispersion = sides(function(side) DHARMa::testGeneric(counts, var, side, plot = FALSE)$p.value),
  zeros = sides(function(side) DHARMa::testZeroInflation(counts, alternative = side, plot = FALSE)$p.value),
  outliers = numbers(DHARMa::testOutliers(continuous, "greater", type = "binomial", plot = FALSE)),
  inverse = moran(spdep::mat2listw(inverse, style = "B")),
  knn = moran(spdep::nb2listw(spdep::knn2nb(spdep::knearneigh(coords, 4)), style = "B")),
  durbin_watson = unname(lmtest::dwtest(e ~ 1, order.by = time)$statistic)
), "residual_checks.json", digits = 12, auto_unbox = TRUE)
