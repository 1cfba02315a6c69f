# What lmerTest says of each model in models.json: Rscript answers.R FOLDER
suppressMessages(library(lmerTest))
folder <- commandArgs(TRUE)[1]
quietly <- function(code) suppressMessages(suppressWarnings(code))
text_of <- function(result) paste(quietly(capture.output(print(result))), collapse = "\n")
tight <- function(...) {
  lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5, ...), check.scaleX = "ignore")
}
rows_of <- function(name) transform(read.csv(file.path(folder, name)), o = ordered(o))

fitted_to <- function(model, rows, ...) {
  assign("frame", rows, globalenv())
  arguments <- list(as.formula(model$formula, globalenv()), data = quote(frame), REML = model$reml, ...)
  if (model$weighted) arguments$weights <- quote(w)
  if (length(model$contrasts)) arguments$contrasts <- model$contrasts
  quietly(do.call("lmer", arguments, envir = globalenv()))
}

criterion <- function(fit) -2 * as.numeric(logLik(fit))
tests <- function(table) unname(as.matrix(table[c("NumDF", "DenDF", "F value")]))

answers <- function(model) {
  rows <- rows_of(model$data)
  found <- list()
  if (!is.null(model$rescaled)) {
    found$rescaled <- tryCatch(criterion(fitted_to(model, rows_of(model$rescaled))), error = function(error) Inf)
  }
  plain <- fitted_to(model, rows)
  fit <- fitted_to(model, rows, control = tight())
  found$lowest <- min(criterion(plain), criterion(fit))
  # Where lme4 has stopped above lmpy's optimum, it goes on from there.
  if (!is.null(model$theta) && criterion(fit) > model$criterion + 1e-9) {
    fit <- fitted_to(model, rows, control = tight(rhobeg = 1e-5), start = unlist(model$theta))
  }
  fit@call$control <- NULL
  effects <- as.data.frame(ranef(fit))
  found <- c(found, list(
    criterion = criterion(fit), plain_criterion = criterion(plain),
    plain_summary = text_of(summary(plain)), plain_anova = text_of(quietly(anova(plain))),
    summary = text_of(summary(fit)), print = text_of(fit), anova = text_of(quietly(anova(fit))),
    coefficients = unname(coef(summary(fit))[, 1:3, drop = FALSE]),
    variances = as.data.frame(VarCorr(fit))$vcov,
    effects = effects$condval, effect_errors = effects$condsd,
    fitted = unname(fitted(fit)), hat = unname(quietly(hatvalues(fit))),
    type1 = tests(quietly(anova(fit, type = 1))), type2 = tests(quietly(anova(fit, type = 2))),
    type3 = tests(quietly(anova(fit))), drop1 = tests(quietly(drop1(fit)))
  ))
  # pbkrtest takes no account of weights.
  if (model$reml && !model$weighted) {
    found$kenward_roger <- tryCatch(tests(quietly(anova(fit, ddf = "Kenward-Roger"))), error = function(error) NULL)
  }
  found
}

models <- jsonlite::read_json(file.path(folder, "models.json"))
found <- lapply(models, function(model) tryCatch(answers(model), error = function(error) list(error = conditionMessage(error))))
jsonlite::write_json(found, file.path(folder, "answers.json"), digits = NA, auto_unbox = TRUE, na = "string")
