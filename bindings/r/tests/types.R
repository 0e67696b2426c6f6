source("support/fixtures.R")

values <- function(bytes, dtype, n, ...) lazy(bytes, dtype, n, ...)[]

same(values(hex("00", "01", "02"), "|b1", 3), c(FALSE, TRUE, TRUE))
same(values(hex("80", "7f"), "|i1", 2), c(-128L, 127L))
same(values(hex("ff"), "|u1", 1), 255L)
same(values(hex("ffff"), "<u2", 1), 65535L)
same(values(hex("0100"), ">i2", 1), 1L)
same(values(hex("ffffffff", "80000000"), "<u4", 2), c(2^32 - 1, 2^31))
same(values(hex("3c00", "c100", "0001", "7c00", "7e00"), "<f2", 5), c(1, -2.5, 2^-24, Inf, NA))
same(values(bytes(c(1, -2, 3, 4), 4), "<c8", 2), c(1 - 2i, 3 + 4i))
same(values(bytes(c(1, -2), 8), "<c16", 1), 1 - 2i)

# Missing values
for (size in c(4, 8)) {
  floats <- lazy(bytes(c(0, NaN, -9), size), paste0("<f", size), 3, fill_value = -9)
  same(floats[], c(0, NA, NA))
  same(zw_stored(floats)[], c(0, NaN, -9))
}
packed <- lazy(bytes(c(4L, -1L), 2), "<i2", 2, list(scale_factor = 0.5, add_offset = 10), fill_value = -1)
same(packed[], c(12, NA))
same(zw_stored(packed)[], c(4L, -1L))

# The int32 whose bits are R's NA is a number, unless the file says otherwise.
lowest <- hex("80000000", "00000007")
same(values(lowest, "<i4", 2), c(-2^31, 7))
same(lazy(lowest, "<i4", 2)[2], 7L)
same(values(lowest, "<i4", 2, fill_value = -2^31), c(NA, 7))

# 64-bit integers
refs <- references(hex("0020000000000000", "8000000000000000", "0020000000000001", "7fffffffffffffff"), "<i8", 4)
wide <- zw_open(saved(refs))
same(wide[1:2], c(2^53, -2^63))
fails(wide[3], "precision")
fails(wide[4], "precision")
same(wide[3:4, int64 = "character"], c("9007199254740993", "9223372036854775807"))
same(wide[3, int64 = "double"], 2^53)
same(zw_open(saved(refs), int64 = "character")[2], "-9223372036854775808")
fails(wide[1, int64 = "round"], "argument")
refs$.zarray$fill_value <- 0
fails(zw_open(saved(refs))[3], "concat")

unsigned <- lazy(hex("8000000000000000", "ffffffffffffffff"), "<u8", 2)
same(unsigned[1], 2^63)
fails(unsigned[2], "precision")
same(unsigned[2, int64 = "character"], "18446744073709551615")

times <- lazy(hex("000000000000003c", "8000000000000000"), "<M8[s]", 2)
same(times[], c(60, NA))
stopifnot(grepl("[s]", zw_dtype(times), fixed = TRUE))

# Text and bytes
same(values(hex("000061", "7a7978"), "|S3", 2), c("a", "xyz"))
fails(values(hex("610061"), "|S3", 1), "precision")
same(values(bytes(c(0x41L, 0xe9L, 0x20acL, 0x1f30dL, 0x42L, 0L, 0L, 0L), 4), "<U4", 2), c("A\u00e9\u20ac\U1f30d", "B"))
same(values(hex("01", "00", "03", "04"), list(c("a", "|u1"), c("b", "|u1")), 2), cbind(hex("0001"), hex("0403")))
variable <- hex("00000002", "00000002", "a9c3", "00000000")
same(values(variable, "|O", 2, filters = list(list(id = "vlen-utf8"))), c("\u00e9", ""))
same(values(variable, "|O", 2, filters = list(list(id = "vlen-bytes"))), list(hex("a9c3"), raw()))
