source("support/fixtures.R")

month <- function(values, scale, units = "K") {
  attributes <- list(`_ARRAY_DIMENSIONS` = c("time", "x"), scale_factor = scale, units = units)
  references(bytes(values, 2), "<i2", c(2, length(values) / 2), attributes, fill_value = -1)
}
january <- month(c(1:3, -1L), 0.5)
february <- month(1:6, 2)

# Groups and attributes
given <- list(title = "\u00e9\"\u001b[2J", range = c(0.5, 2), flag = TRUE, names = c("a", "b"), count = 3)
root <- zw_open(saved(group(temp = january, inner = group(temp = february), attributes = given)))
same(sort(names(root)), c("inner", "temp"))
same(lapply(root, format)[c("inner", "temp")], list(inner = "group of 1", temp = "float64 [x: 2, time: 2]"))
same(dim(root[["inner/temp"]]), 2:3)
same(zw_dims(root$inner$temp), c("x", "time"))
same(zw_attributes(root)[names(given)], given)
same(zw_attributes(root$temp)$scale_factor, NULL)
same(zw_attributes(zw_stored(root)$temp)$scale_factor, 0.5)
fails(root$nothing, "key")
fails(root[[NA_character_]], "argument")

shown <- capture.output(print(root), print(root$temp), print(root$inner))
stopifnot("  $temp  float64 [x: 2, time: 2]" %in% shown, '  units = "K"' %in% shown, !grepl("\033", shown))

path <- tempfile(fileext = ".json")
writeLines('{".zgroup": {"zarr_format": 2}, ".zattrs": {"id": 9007199254740993}}', path)
same(zw_attributes(zw_open(path)), list(id = "9007199254740993"))

# Concatenation
a <- zw_open(saved(january))
b <- zw_open(saved(february))
expected <- matrix(c(0.5, 1, 1.5, NA, 1:6 * 2), 2)
for (along in list(2, "time")) {
  joined <- zw_concat(list(a, b), along)
  same(joined[], expected)
  same(zw_locate(joined, 2:3), data.frame(part = c(1, 2), index = c(2, 1)))
  same(zw_parts(joined)[[2]][], b[])
}
same(zw_stack(list(a, a))[, , 2], a[])
same(zw_stack(list(a, a), 1)[2, , ], a[])
same(zw_dims(zw_stack(list(a, a), name = "member")), c("x", "time", "member"))
fails(zw_concat(list(a, zw_open(saved(month(1:4, 0.5, "degC")))), 2), "concat")
fails(zw_concat(list(a, zw_stored(b)), 2), "argument")
fails(zw_concat(list(a, 1), 2), "argument")
fails(zw_concat(list(a, b), 0), "argument")
fails(zw_locate(joined, 0), "index")
fails(zw_locate(joined, 6), "index")

path <- tempfile(fileext = ".zw")
zw_save(zw_concat(lapply(list(january, february), function(refs) zw_open(saved(group(temp = refs)))), "time"), path)
same(zw_open(path)$temp[], expected)
fails(zw_save(root, path), "exists")
zw_save(root, path, overwrite = TRUE)
same(sort(names(zw_open(path))), c("inner", "temp"))

# Manifests
file <- february$`0.0`[[1]]
chunked <- zw_open(saved(list(
  .zarray = list(zarr_format = 2, shape = c(4, 2), chunks = c(2, 1), dtype = "<i2"),
  `0.0` = list(file, 4, 4), `0.1` = "base64:AgAEAA==", `1.0` = list(file)
)))
same(zw_chunk_of(chunked, c(1, 3)), cbind(1, 2))
found <- zw_references(chunked, rbind(c(1, 1), c(2, 1), c(1, 2), c(2, 2)))
same(as.list(found), list(
  location = c(file, NA, file, NA), offset = c(4, NA, 0, NA), length = c(4, NA, NA, NA),
  inline = list(NULL, hex("00040002"), NULL, NULL)
))
same(zw_sources(chunked), file)
fails(zw_references(chunked, c(3, 1)), "index")
fails(zw_references(chunked, 1), "index")
fails(zw_references(joined, c(1, 1)), "argument")

# Failures
fails(zw_open(tempfile()), "not_found")
fails(zw_open(c("a", "b")), "argument")
fails(zw_open(saved(january), thread = 1), "argument")
fails(unserialize(serialize(a, NULL))[], "argument")
fails(zw_dims(root), "argument")

elsewhere <- file.path(tempfile(), "references.json")
stopifnot(dir.create(dirname(elsewhere)), file.copy(saved(january), elsewhere))
fails(zw_open(elsewhere)[1], "access")
same(zw_open(elsewhere, allow = tempdir(), threads = 1, timeout = 2.5)[1], 0.5)

# Handles outlive what they came from, and a source that is gone is an error.
view <- zw_view(zw_open(saved(group(temp = january)))$temp, 1, )
invisible(gc())
same(view[, ], c(0.5, 1.5))
gone <- month(1:2, 1)
unlink(gone$`0.0`[[1]])
fails(zw_open(saved(gone))[], "source")
