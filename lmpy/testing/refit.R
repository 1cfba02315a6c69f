# Fits the model described by the files in a folder, and prints the result to out.txt there.
# Data arrives as binary doubles and NUL-ended UTF-8 strings, so none of it is ever read as code.
folder <- commandArgs(trailingOnly = TRUE)[1]
path <- function(name) file.path(folder, name)
numbers <- function(name) readBin(path(name), "double", file.size(path(name)) / 8, endian = "little")
strings <- function(name) {
  bytes <- readBin(path(name), "raw", file.size(path(name)))
  text <- readBin(bytes, "character", sum(bytes == 0))
  Encoding(text) <- "UTF-8"
  text
}
named <- function(name) {
  pairs <- matrix(strings(name), nrow = 2)
  setNames(as.list(pairs[2, ]), pairs[1, ])
}

value <- function(id) {
  about <- named(paste0(id, ".about"))
  x <- numbers(paste0(id, ".numbers"))
  x[is.na(x)] <- NA
  labels <- strings(paste0(id, ".labels"))
  x <- switch(about$kind,
    character = labels[x],
    factor = factor(x, seq_along(labels), labels, ordered = about$ordered == "TRUE"),
    logical = as.logical(x),
    integer = if (all(abs(x) < 2^31, na.rm = TRUE)) as.integer(x) else x,
    Date = .Date(x),
    POSIXct = .POSIXct(x, about$zone),
    difftime = .difftime(x, about$unit),
    x
  )
  if (about$columns == "0") return(x)
  matrix(x, ncol = as.integer(about$columns), dimnames = list(NULL, if (length(labels)) labels))
}
values <- function(name) lapply(named(name), value)

job <- named("job")
options(
  digits = as.integer(job$digits), width = as.integer(job$width), scipen = as.integer(job$scipen),
  show.signif.stars = job$show_signif_stars == "TRUE", useFancyQuotes = job$use_fancy_quotes == "TRUE"
)
if (job$collation == "C") {
  invisible(Sys.setlocale("LC_COLLATE", "C"))
} else if (capabilities("ICU")) {
  icuSetCollate(locale = "root")
}

scope <- list2env(values("env"), parent = asNamespace("splines"))
frame <- structure(values("columns"), class = "data.frame", row.names = strings("rows"))
if (nzchar(job$data_name)) assign(job$data_name, frame, scope)
arguments <- c(
  lapply(named("code"), str2lang),
  list(data = frame, na.action = job$na_action)
)
contrasts <- c(named("contrast_names"), values("contrast_matrices"))
if (length(contrasts)) arguments$contrasts <- contrasts
fitter <- call("::", as.symbol(job$package), as.symbol(job[["function"]]))
if (job[["function"]] == "polr" && length(contrasts)) {
  # polr fails on a `contrasts` argument in its call, so they become that argument's default.
  fitter <- eval(fitter)
  formals(fitter)$contrasts <- contrasts
  arguments$contrasts <- NULL
}
if (job[["function"]] == "aov_car") {
  # afex chooses the contrasts itself, and has no `subset`.
  if (!is.null(arguments$subset)) arguments$data <- frame[eval(arguments$subset, frame, scope), ]
  arguments[c("subset", "na.action", "contrasts")] <- NULL
}
fit <- eval(as.call(c(fitter, arguments)), scope)

# The call is only shown, never run.
shown <- str2lang(job$call)
if (inherits(fit, "aovlist") || isS4(fit)) attr(fit, "call") <- shown else fit$call <- shown
result <- switch(job$show, summary = summary(fit), anova = anova(fit), print = fit)
writeLines(enc2utf8(capture.output(print(result))), path("out.txt"), useBytes = TRUE)
