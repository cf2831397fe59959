# Writes smooths.json and data/additive.csv. Run from this folder.
library(mgcv)
set.seed(1)
d <- as.data.frame(matrix(round(runif(1600), 4), 400, dimnames = list(NULL, c("a", "b", "c", "d"))))
f <- with(d, 2 * sin(pi * a) + exp(2 * b) + 2e5 * c^11 * (1 - c)^6 + 1e4 * c^3 * (1 - c)^10)
d$y <- round(rnorm(400, f, 2), 3)
d$count <- rpois(400, exp(f / 5))
d$hit <- rbinom(400, 1, plogis((f - 8) / 2))
d$line <- round(rnorm(400, 2 * d$a), 3)
d$wiggle <- round(rnorm(400, sin(30 * d$a), 0.5), 3)
d$hill <- round(rnorm(400, 3 * exp(-10 * (d$a - 0.4)^2 - 6 * (d$b - d$a)^2), 0.5), 3)
write.csv(d, "data/additive.csv", row.names = FALSE)

four <- "s(a, k = 20) + s(b, k = 20) + s(c, k = 20) + s(d, k = 20)"
cases <- list(
  mcycle = c("mcycle", "accel ~ s(times, k = 30)", "gaussian"),
  normal = c("additive", paste("y ~", four), "gaussian"),
  poisson = c("additive", paste("count ~", four), "poisson"),
  binary = c("additive", paste("hit ~", four), "binomial"),
  line = c("additive", "line ~ s(a, k = 30)", "gaussian"),
  wiggle = c("additive", "wiggle ~ s(a, k = 30)", "gaussian"),
  plate = c("additive", "hill ~ s(a, b, k = 100)", "gaussian"),
  tensor = c("additive", "hill ~ te(a, b, k = 10)", "gaussian")
)
fits <- lapply(cases, function(case) {
  table <- read.csv(sprintf("data/%s.csv", case[1]))
  at <- predict(gam(as.formula(case[2]), case[3], table, method = "REML"), table[1:130, ], se.fit = TRUE)
  list(data = case[1], formula = gsub(", k = [0-9]+", "", case[2]), family = case[3], fit = c(at$fit), se = c(at$se.fit))
})
jsonlite::write_json(lapply(fits, lapply, unname), "smooths.json", auto_unbox = TRUE, digits = I(5))
