# Lazy concatenation, its index, and where each chunk is.

# Counts R's dimension `along` from the end of C's axes, which needs no rank.
c_axis <- function(along) {
  if (!is.numeric(along) || length(along) != 1 || !along %in% 1:32) {
    fail("argument", "`along` must be the number of a dimension")
  }
  -along
}

# Parts are joined as stored, so that each value is converted once.
join <- function(parts, stack, axis, name, tolerance) {
  if (!is.list(parts)) fail("argument", "`parts` must be a list of arrays, or of groups")
  joined <- .Call(C_node_join, lapply(parts, stored_node), stack, axis, name, tolerance)
  settings <- unique(lapply(parts, settings_of))
  if (length(settings) > 1) fail("argument", "the parts differ in `unpack` or `int64`")
  wrap(joined, settings[[1]])
}

zw_concat <- function(parts, along, tolerance = 0) {
  if (is.character(along)) return(join(parts, FALSE, 0, along, tolerance))
  join(parts, FALSE, c_axis(along), NULL, tolerance)
}

zw_stack <- function(parts, along = NULL, name = NULL, tolerance = 0) {
  join(parts, TRUE, if (is.null(along)) 0 else c_axis(along), name, tolerance)
}

zw_parts <- function(x) {
  node <- stored_node(x)
  lapply(seq_len(.Call(C_array_part_count, node)), function(n) wrap(.Call(C_array_part, node, n - 1), settings_of(x)))
}

zw_locate <- function(x, index) {
  found <- vapply(index, function(i) .Call(C_array_locate, stored_node(x), i - 1), numeric(2)) + 1
  data.frame(part = found[1, ], index = found[2, ])
}

# From one row for each element or chunk to one column, in C's order and counted from 0.
c_columns <- function(rows) {
  if (!is.numeric(rows)) fail("index", "indices must be a numeric vector or matrix")
  columns <- if (is.matrix(rows)) t(rows) else matrix(rows, ncol = 1)
  columns[rev(seq_len(nrow(columns))), , drop = FALSE] - 1
}

zw_chunk_of <- function(x, indices) {
  chunks <- c_columns(indices)
  chunks[] <- .Call(C_array_chunk_of, stored_node(x), chunks)
  unname(t(chunks[rev(seq_len(nrow(chunks))), , drop = FALSE] + 1))
}

zw_references <- function(x, chunks) list2DF(.Call(C_array_references, stored_node(x), c_columns(chunks)))
