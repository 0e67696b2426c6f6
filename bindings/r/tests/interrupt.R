source("support/fixtures.R")

# One element from each of many compressed chunks: minutes of work for a small result.
count <- 20000
chunk <- tempfile()
writeBin(memCompress(raw(2^27), "gzip"), chunk)
refs <- setNames(rep(list(list(chunk)), count), sprintf("%d.0", seq_len(count) - 1))
refs$.zarray <- list(
  zarr_format = 2, shape = c(count, 2^27), chunks = c(1, 2^27), dtype = "|u1", compressor = list(id = "zlib")
)
slow <- zw_open(saved(refs))

# The handler must be reached from the library's cancellation, not from R's own check once the read is over.
by_library <- FALSE
note <- function(condition) by_library <<- list(quote(fail)) %in% lapply(sys.calls(), `[[`, 1)
system(sprintf("(sleep 1; kill -INT %d)", Sys.getpid()), wait = FALSE)
tryCatch(withCallingHandlers(slow[2^27, ], interrupt = note), interrupt = invisible)
stopifnot(by_library)
same(slow[1, 1], 0L)
