# Writes mixed_fits.json, and the data that it is fitted to. Run it in this folder.
suppressMessages({library(glmmTMB); library(lme4); library(ordinal)})

keep <- function(table, name) {
  write.csv(table, file.path("data", paste0(name, ".csv")), row.names = FALSE, quote = FALSE)
}
keep(Salamanders[c("count", "site", "mined", "spp", "DOY")], "salamanders")
keep(Owls[c("SiblingNegotiation", "Nest", "FoodTreatment", "SexParent", "ArrivalTime", "BroodSize")], "owls")
keep(wine[c("rating", "temp", "contact", "judge")], "wine")

# Text levels are sorted as the C locale does.
invisible(Sys.setlocale("LC_COLLATE", "C"))
read <- function(name) {
  file <- Filter(file.exists, file.path(c("data", "../../data"), paste0(name, ".csv")))
  read.csv(file[1], stringsAsFactors = TRUE)
}
entry <- function(data, call, r, estimate, error, log_sd, log_sd_error, log_lik) {
  list(data = data, call = call, r = r, names = I(names(estimate)), estimate = I(unname(estimate)),
       std_error = I(unname(error)), sd_names = I(as.character(names(log_sd))), log_sd = I(unname(log_sd)),
       log_sd_error = I(unname(log_sd_error)), log_lik = as.numeric(log_lik))
}

tmb <- function(data, formula, family, r_family, ziformula = NULL, dispformula = NULL, ...) {
  fit <- glmmTMB(as.formula(formula), read(data), r_family, ziformula = as.formula(c(ziformula, "~ 0")[1]),
                 dispformula = as.formula(c(dispformula, "~ 1")[1]), ...)
  stopifnot(fit$sdr$pdHess)
  prefix <- c(cond = "", zi = "zi_", disp = "disp_")
  parts <- c("cond", if (!is.null(ziformula)) "zi", if (!is.null(dispformula)) "disp")
  estimate <- unlist(unname(fixef(fit)[parts]))
  names <- unlist(lapply(parts, function(part) paste0(prefix[part], names(fixef(fit)[[part]]))))
  groups <- unlist(lapply(parts, function(part) sprintf("sigma_re[%s%s]", prefix[part], names(fit$modelInfo$reTrms[[part]]$cnms))))
  theta <- startsWith(names(fit$sdr$par.fixed), "theta")
  errors <- sqrt(diag(fit$sdr$cov.fixed))
  stopifnot(all.equal(unname(estimate), unname(fit$sdr$par.fixed[seq_along(estimate)])))
  call <- Filter(Negate(is.null), list(formula = formula, family = family, ziformula = ziformula, dispformula = dispformula))
  entry(data, call, "glmmTMB", setNames(estimate, names), errors[seq_along(estimate)],
        setNames(fit$sdr$par.fixed[theta], groups), errors[theta], logLik(fit))
}

cumulative <- function(link, family) {
  formula <- "rating ~ temp + contact + (1 | judge)"
  fit <- clmm(as.formula(formula), data = transform(read("wine"), rating = ordered(rating), judge = factor(judge)),
              link = link, nAGQ = 15)
  errors <- sqrt(diag(vcov(fit)))  # the last is that of the log SD
  entry("wine", list(formula = formula, family = family), "ordinal::clmm", coef(fit), head(errors, -1),
        c("sigma_re[judge]" = log(fit$ST[[1]][1])), tail(errors, 1), logLik(fit))
}

ticks <- function() {
  formula <- "TICKS ~ factor(YEAR) + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)"
  fit <- suppressWarnings(glmer(as.formula(formula), read("grouseticks"), poisson, control = glmerControl("bobyqa")))
  sd <- getME(fit, "theta")
  errors <- sqrt(diag(2 * solve(fit@optinfo$derivs$Hessian)))[seq_along(sd)] / sd
  entry("grouseticks", list(formula = formula, family = "poisson"), "lme4::glmer", fixef(fit), sqrt(diag(vcov(fit))),
        setNames(log(sd), sprintf("sigma_re[%s]", names(getME(fit, "cnms")))), errors, logLik(fit))
}

counts <- "count ~ spp + mined + (1 | site)"
calls <- "SiblingNegotiation ~ FoodTreatment + ArrivalTime + SexParent + offset(log(BroodSize)) + (1 | Nest)"
fits <- list(
  salamanders = tmb("salamanders", counts, "neg_binomial_2", nbinom2, "~ mined"),
  salamanders_zi_effect = tmb("salamanders", counts, "poisson", poisson, "~ mined + (1 | site)"),
  salamanders_disp = tmb("salamanders", counts, "neg_binomial_2", nbinom2, dispformula = "~ mined + DOY"),
  owls = tmb("owls", calls, "neg_binomial_1", nbinom1, "~ 1"),
  owls_zi_effect = tmb("owls", calls, "neg_binomial_2", nbinom2, "~ FoodTreatment + (1 | Nest)"),
  sleepstudy_disp_effect = tmb("sleepstudy", "Reaction ~ Days + (1 | Subject)", "gaussian", gaussian,
                               dispformula = "~ 1 + (1 | Subject)",
                               start = list(beta = c(250, 10), betadisp = 3, theta = 3.5, thetadisp = -1)),
  gasoline_precision = tmb("gasolineyield", "yield ~ temp + pressure", "beta", beta_family, dispformula = "~ temp"),
  wine_logit = cumulative("logit", "ordinal"),
  wine_probit = cumulative("probit", "ordinal_probit"),
  grouseticks = ticks()
)
jsonlite::write_json(fits, "mixed_fits.json", auto_unbox = TRUE, digits = 6, pretty = TRUE)
for (package in c("glmmTMB", "lme4", "ordinal")) cat(package, format(packageVersion(package)), packageDescription(package)$License, "\n")
