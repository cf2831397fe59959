# lme4's glmer, without the finite-difference checks that it would run after converging.
source("benchmarks/peers/worker.R")
suppressMessages(library(lme4))
table <- read_table()

time_runs(
  function(seed) glmer(as.formula(job$call$formula), table, job$call$family, glmerControl(calc.derivs = FALSE)),
  function(fit) list(mean = I(unname(fixef(fit))))
)
