# Keeps many small objects alive while it makes more. R says how long its collector ran.
invisible(gc.time())
rows <- lapply(1:1500000, function(i) list(i, i + 1))
cat(sprintf('{"fault": %f}\n', gc.time()[3]))
