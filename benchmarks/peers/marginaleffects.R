# marginaleffects on a glm, with 1,000 draws of the coefficients from their normal approximation.
source("benchmarks/peers/worker.R")
suppressMessages(library(marginaleffects))
table <- read_table()
fit <- glm(as.formula(job$call$formula), binomial, table)

effect <- function(draws) {
  result <- if (job$plain$task == "slope") {
    avg_slopes(fit, variables = "arsenic")
  } else {
    avg_comparisons(fit, variables = "association")
  }
  inferences(result, method = "simulation", R = draws)
}
invisible(effect(10))

time_runs(function(seed) effect(1000), function(result) list(value = result$estimate))
