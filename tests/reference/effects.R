# Writes effects.json: emmeans and marginaleffects on maximum likelihood fits.
# Run from the repository's root: Rscript tests/reference/effects.R
suppressMessages({
  library(emmeans)
  library(marginaleffects)
  library(glmmTMB)
})
read <- function(path) read.csv(path, stringsAsFactors = TRUE)
cake <- read("tests/reference/data/cake_unbalanced.csv")
wells <- read("tests/reference/data/wells.csv")
salamanders <- read("tests/reference/data/salamanders.csv")
wine <- read("tests/reference/data/wine.csv")
warpbreaks <- read("data/warpbreaks.csv")
insurance <- read("data/insurance.csv")

# A table's labels, estimates and standard errors.
kept <- function(result, labels) {
  table <- as.data.frame(result)
  error <- intersect(c("SE", "std.error"), names(table))
  value <- names(table)[match(error, names(table)) - 1]
  list(
    labels = lapply(table[labels], as.character), estimate = I(table[[value]]), error = I(table[[error]])
  )
}
effect <- function(result, by = NULL) kept(result, c("term", "contrast", by))
out <- list()
# The estimates and their covariance, from which all the rest follows.
remember <- function(name, estimate, covariance = vcov(fit)) {
  out$fits[[name]] <<- list(estimate = as.list(estimate), covariance = unname(as.matrix(covariance)))
}

fit <- lm(angle ~ recipe * factor(temp), cake)
remember("cake", coef(fit))
for (weights in c("equal", "proportional", "outer", "cells")) {
  out$cake[[weights]] <- kept(emmeans(fit, "recipe", weights = weights), "recipe")
}
means <- emmeans(fit, "recipe", by = "temp", at = list(temp = c(175, 225)))
out$cake$by <- kept(means, c("recipe", "temp"))
out$cake$pairs <- kept(pairs(means), c("contrast", "temp"))
for (method in c("revpairwise", "trt.vs.ctrl", "consec", "eff", "del.eff", "poly")) {
  out$cake[[method]] <- kept(contrast(emmeans(fit, "temp"), method), "contrast")
}

fit <- lme4::lmer(angle ~ recipe * poly(temp, 2) + (1 | recipe:replicate), cake)
remember("cake_mixed", lme4::fixef(fit))
out$cake_mixed$means <- kept(emmeans(fit, "recipe", lmer.df = "asymptotic"), "recipe")
# emtrends takes a forward difference, whose default step is too long to be a derivative.
trends <- function(...) emtrends(fit, ..., delta.var = 1e-6)
slopes <- trends("recipe", var = "temp", by = "temp", at = list(temp = c(180, 240)), lmer.df = "asymptotic")
out$cake_mixed$trends <- kept(slopes, c("recipe", "temp"))
out$cake_mixed$trend_pairs <- kept(pairs(slopes), c("contrast", "temp"))
for (weights in c("equal", "proportional")) {
  slopes <- trends("temp", var = "temp", weights = weights, lmer.df = "asymptotic")
  out$cake_mixed[[paste0("trend_", weights)]] <- kept(slopes, NULL)
}

fit <- glm(breaks ~ wool * tension, poisson, warpbreaks)
remember("warpbreaks", coef(fit))
means <- emmeans(fit, "tension", type = "response")
out$warpbreaks$means <- kept(means, "tension")
out$warpbreaks$pairs <- kept(pairs(means), "contrast")
out$warpbreaks$comparisons <- effect(avg_comparisons(fit))
out$warpbreaks$ratio <- effect(avg_comparisons(fit, variables = "wool", by = "tension", comparison = "ratio"), "tension")

fit <- lm(log(breaks) ~ wool + tension, warpbreaks)
remember("warpbreaks_log", coef(fit))
means <- emmeans(fit, "tension", type = "response")
out$warpbreaks_log$means <- kept(means, "tension")
out$warpbreaks_log$pairs <- kept(pairs(means), "contrast")

fit <- glm(Claims ~ Age + offset(log(Holders)), poisson, insurance)
remember("insurance", coef(fit))
out$insurance$means <- kept(emmeans(fit, "Age", type = "response"), "Age")
out$insurance$predictions <- kept(avg_predictions(fit, by = "Age"), "Age")

fit <- glm(switch ~ distance * log(arsenic) + education + I(education^2) + association, binomial, wells)
remember("wells", coef(fit))
out$wells$slopes <- effect(avg_slopes(fit))
out$wells$slopes_by <- effect(avg_slopes(fit, variables = "arsenic", by = "association"), "association")
out$wells$comparisons <- effect(avg_comparisons(fit))
out$wells$lnor <- effect(avg_comparisons(fit, variables = list(distance = c(20, 100)), comparison = "lnor"))
out$wells$iqr <- effect(avg_comparisons(fit, variables = list(arsenic = "iqr", distance = "sd")))
out$wells$weighted <- kept(avg_predictions(fit, by = "association", wts = "education"), "association")
grid <- datagrid(model = fit, arsenic = c(1, 3))
out$wells$grid <- kept(avg_predictions(fit, newdata = grid, by = "arsenic"), "arsenic")
out$wells$counterfactual <- kept(avg_predictions(fit, variables = list(distance = c(10, 150))), "distance")
out$wells$odds <- kept(pairs(emmeans(fit, "association", type = "response")), "contrast")
at <- list(distance = c(20, 100))
out$wells$trends <- kept(trends("distance", var = "arsenic", at = at), "distance")
out$wells$response_trends <- kept(trends("distance", var = "arsenic", at = at, regrid = "response"), "distance")

fit <- glmmTMB(count ~ spp + mined + (1 | site), salamanders, poisson, ziformula = ~mined)
both <- c(fixef(fit)$cond, setNames(fixef(fit)$zi, paste0("zi_", names(fixef(fit)$zi))))
remember("salamanders", both, vcov(fit, full = TRUE)[seq_along(both), seq_along(both)])
out$salamanders$link <- kept(emmeans(fit, "mined"), "mined")
out$salamanders$conditional <- kept(emmeans(fit, "spp", type = "response"), "spp")
out$salamanders$response <- kept(emmeans(fit, "spp", component = "response"), "spp")
out$salamanders$zprob <- kept(emmeans(fit, "mined", component = "zi", type = "response"), "mined")
out$salamanders$comparisons <- effect(avg_comparisons(fit, variables = "mined", re.form = NA))

wine$rating <- ordered(wine$rating)
fit <- MASS::polr(rating ~ temp + contact, wine, Hess = TRUE)
remember("wine", c(coef(fit), fit$zeta))
out$wine$latent <- kept(emmeans(fit, "temp"), "temp")
out$wine$probabilities <- kept(emmeans(fit, c("temp", "rating"), mode = "prob"), c("temp", "rating"))
out$wine$comparisons <- effect(avg_comparisons(fit, variables = "temp"), "group")

out$versions <- sapply(c("emmeans", "marginaleffects"), function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(out, "tests/reference/effects.json", auto_unbox = TRUE, digits = I(9))
