# mgcv's gam by REML, a point estimate: with its default bases, or with P-splines of a given size.
source("benchmarks/peers/worker.R")
suppressMessages(library(mgcv))
table <- read_table()
formula <- job$call$formula
if (job$options$splines > 0) {
  formula <- gsub("s\\((\\w+)\\)", sprintf('s(\\1, bs = "ps", k = %d)', job$options$splines), formula)
}

time_runs(
  function(seed) gam(as.formula(formula), job$call$family, table, method = "REML"),
  function(fit) list(value = sum(fit$edf))
)
