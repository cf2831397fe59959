# Writes response_fits.json, and the synthetic data/bounded.csv. Run it in this folder.
suppressMessages({library(survival); library(glmmTMB)})
read <- function(name) read.csv(Filter(file.exists, file.path(c("data", "../../data"), paste0(name, ".csv")))[1])

set.seed(1)
n <- 600
x <- round(rnorm(n), 3); g <- rep(1:30, 20); eta <- 0.2 + 0.7 * x + rnorm(30, 0, 0.4)[g]
kept <- runif(n) > plogis(-1 + 0.8 * x); inside <- rbeta(n, 8 * plogis(eta), 8 * plogis(-eta)); pick <- eta + rlogis(n)
write.csv(signif(data.frame(x, g, amount = kept * rgamma(n, 3, 3 / exp(eta)), share = kept * inside,
  slider = ifelse(pick < -1.5, 0, ifelse(pick > 2, 1, inside))), 6), "data/bounded.csv", row.names = FALSE)

entry <- function(data, call, fit, estimate, error, ...) {
  list(data = data, call = call, estimate = unname(estimate), std_error = unname(error), log_lik = as.numeric(logLik(fit)), ...)
}
aft <- function(formula, family, dist = family, r_formula = formula, ...) {
  fit <- survreg(as.formula(r_formula), read("lung"), dist = dist)
  error <- sqrt(diag(vcov(fit)))
  slopes <- seq_along(coef(fit))
  new <- data.frame(age = c(50, 75), sex = c(1, 2))
  entry("lung", list(formula = formula, family = family, ...), fit, coef(fit), error[slopes], scale = I(unname(fit$scale)),
        log_scale_error = I(unname(error[-slopes])),
        quantiles = if (formula == r_formula) unname(predict(fit, new, type = "quantile", p = c(0.1, 0.5, 0.9))))
}
plain <- "Surv(time, status) ~ age + sex"
coarse <- 'Surv(ifelse(time < 100, NA, 100 * floor(time / 100)), ifelse(status == 1 & time >= 100, NA, 100 * floor(time / 100) + 100), type = "interval2") ~ age + sex'
survreg_fits <- c(
  sapply(c("weibull", "exponential", "loglogistic", "lognormal", "gaussian"), function(f) aft(plain, f), simplify = FALSE),
  list(t = aft(plain, "t"), interval = aft(coarse, "weibull"),
       left = aft('Surv(pmax(time, 150), time > 150, type = "left") ~ age + sex', "lognormal"),
       strata = aft(plain, "weibull", r_formula = paste(plain, "+ strata(sex)"), dispformula = "~ 0 + factor(sex)"))
)

tmb <- function(formula, family, r_family, ziformula = NULL, dispformula = NULL) {
  fit <- glmmTMB(as.formula(formula), read("bounded"), r_family, ziformula = as.formula(c(ziformula, "~ 0")[1]),
                 dispformula = as.formula(c(dispformula, "~ 1")[1]))
  stopifnot(fit$sdr$pdHess)
  estimate <- unlist(fixef(fit)[seq_len(2 + length(dispformula))])
  entry("bounded", Filter(Negate(is.null), list(formula = formula, family = family, ziformula = ziformula, dispformula = dispformula)),
        fit, estimate,
        sqrt(diag(fit$sdr$cov.fixed))[seq_along(estimate)], sigma = sigma(fit),
        cutpoints = I(unname(fit$fit$par[names(fit$fit$par) == "psi"])))
}
glmmtmb_fits <- list(
  gamma = tmb("amount ~ x", "gamma", ziGamma("log"), "~ x"),
  beta = tmb("share ~ x", "beta", beta_family(), "~ x"),
  ordbeta = tmb("slider ~ x", "ordbeta", ordbeta()),
  varying_ordbeta = tmb("slider ~ x", "ordbeta", ordbeta(), dispformula = "~ x"),
  mixed_gamma = tmb("amount ~ x + (1 | g)", "gamma", ziGamma("log"), "~ x"),
  mixed_ordbeta = tmb("slider ~ x + (1 | g)", "ordbeta", ordbeta())
)

lung <- read("lung")
curve <- function(fit) list(time = fit$time, survival = fit$surv)
curves <- list(plain = curve(survfit(Surv(time, status) ~ 1, lung, weights = sex)),
               late = curve(survfit(Surv(floor(time * (age - 39) / 50), time, status) ~ 1, lung)))
jsonlite::write_json(list(survreg = survreg_fits, glmmTMB = glmmtmb_fits, survfit = curves), "response_fits.json",
                     auto_unbox = TRUE, digits = 10, null = "null")
