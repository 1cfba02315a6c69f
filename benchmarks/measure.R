# Times R on one workload: measure.R FOLDER FORMULA TASK. measure.py does the same for the Python tools.
given <- commandArgs(trailingOnly = TRUE)
paths <- list.files(given[1], full.names = TRUE)
frame <- as.data.frame(setNames(lapply(paths, function(p) readBin(p, "double", file.size(p) / 8)), basename(paths)))
for (name in grep("^g", names(frame), value = TRUE)) frame[[name]] <- sprintf("level%d", as.integer(frame[[name]]))

resident <- function(field) 1024 * as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE)))
seconds <- function(call) {
  start <- Sys.time()
  print(eval(call, globalenv()))
  as.numeric(Sys.time() - start, units = "secs")
}
calls <- c(
  summary = "summary(lm(%s, data = frame))", step = "step(lm(%s, data = frame))",
  logistic = "summary(glm(%s, binomial, frame))", groups = "head(coef(summary(nlme::lmList(%s, frame, pool = FALSE))))",
  glm_nb = "summary(MASS::glm.nb(%s, frame))", polr = "summary(MASS::polr(%s, frame, Hess = TRUE))",
  multinom = "summary(nnet::multinom(%s, frame, trace = FALSE))"
)
if (given[3] %in% c("polr", "multinom")) frame$y <- factor(frame$y)
call <- str2lang(sprintf(calls[[given[3]]], given[2]))

sink(nullfile())
seconds(quote(summary(lm(as.numeric(y) ~ x1, data = head(frame, 30)))))
gc()
cat("5", file = "/proc/self/clear_refs")
before <- resident("VmRSS")
times <- seconds(call)
extra <- resident("VmHWM") - before
while (sum(times) < 3) times <- c(times, seconds(call))
sink()
cat(sprintf('{"seconds": %g, "bytes": %.0f}\n', median(times), extra))
