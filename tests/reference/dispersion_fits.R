# Writes dispersion_fits.json. Run it in this folder.
suppressMessages(library(glmmTMB))
invisible(Sys.setlocale("LC_COLLATE", "C"))
read <- function(name) {
  file <- Filter(file.exists, file.path(c("data", "../../data"), paste0(name, ".csv")))
  read.csv(file[1], stringsAsFactors = TRUE)
}
tmb <- function(data, formula, family, r_family, dispformula, ziformula = NULL) {
  fit <- glmmTMB(as.formula(formula), read(data), r_family, dispformula = as.formula(dispformula),
                 ziformula = as.formula(c(ziformula, "~ 0")[1]))
  stopifnot(fit$sdr$pdHess)
  parts <- fixef(fit)
  names <- unlist(Map(function(prefix, part) sprintf("%s%s", prefix, names(part)), c("", "zi_", "disp_"), parts))
  call <- Filter(Negate(is.null), list(formula = formula, family = family, dispformula = dispformula, ziformula = ziformula))
  list(data = data, call = call, names = unname(names), estimate = unname(unlist(parts)),
       std_error = unname(sqrt(diag(fit$sdr$cov.fixed))), log_lik = as.numeric(logLik(fit)))
}
fits <- list(
  beta = tmb("gasolineyield", "yield ~ factor(batch) + temp", "beta", beta_family(), "~ temp"),
  gaussian = tmb("sleepstudy", "Reaction ~ Days", "gaussian", gaussian, "~ Days"),
  gamma = tmb("sleepstudy", "Reaction ~ Days", "gamma", Gamma("log"), "~ Days"),
  neg_binomial_2 = tmb("quine", "Days ~ Eth + Age", "neg_binomial_2", nbinom2, "~ Eth + Sex"),
  neg_binomial_1 = tmb("quine", "Days ~ Eth + Age", "neg_binomial_1", nbinom1, "~ Sex"),
  zero_inflated = tmb("owls", "SiblingNegotiation ~ FoodTreatment + offset(log(BroodSize))", "neg_binomial_2", nbinom2,
                      "~ FoodTreatment", "~ FoodTreatment"),
  hurdle = tmb("owls", "SiblingNegotiation ~ ArrivalTime", "truncated_neg_binomial_2", truncated_nbinom2,
               "~ FoodTreatment", "~ FoodTreatment")
)
jsonlite::write_json(fits, "dispersion_fits.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
