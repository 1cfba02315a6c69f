# Times the calls that calls.py sends, a line of JSON each, and answers with the median seconds.
for (package in c("splines", "MASS", "car", "lmtest", "sandwich", "broom", "emmeans", "leaps")) {
  suppressMessages(library(package, character.only = TRUE))
}
frames <- list()
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  job <- jsonlite::fromJSON(line)
  if (is.null(frames[[job$path]])) frames[[job$path]] <- transform(read.csv(job$path), g2 = factor(g2))
  d <- frames[[job$path]]
  sink(nullfile())
  suppressMessages(suppressWarnings({
    eval(parse(text = job$setup))
    code <- str2lang(job$code)
    times <- numeric()
    # A first call that is slow is not repeated: compiling is no part of its time.
    while (length(times) == 0 || (times[1] < 1 && sum(times[-1]) < job$seconds)) {
      start <- as.numeric(Sys.time())
      eval(code)
      times <- c(times, unclass(Sys.time()) - start)
    }
  }))
  sink()
  cat(median(if (length(times) > 1) times[-1] else times), "\n")
  flush(stdout())
}
