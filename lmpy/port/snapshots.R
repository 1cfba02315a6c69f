# Copies recorded frames into the port's folder, each with only the columns that the port uses.
# The job is NUL-ended UTF-8 text, three entries for each frame: its file, the copy's file, and its columns' numbers.
job <- commandArgs(trailingOnly = TRUE)[1]
bytes <- readBin(job, "raw", file.size(job))
entries <- matrix(readBin(bytes, "character", sum(bytes == 0)), nrow = 3)
for (i in seq_len(ncol(entries))) {
  columns <- as.integer(strsplit(entries[3, i], " ")[[1]])
  saveRDS(readRDS(entries[1, i])[columns], entries[2, i])
}
