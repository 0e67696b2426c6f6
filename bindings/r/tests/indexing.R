# Every way of reading is compared with the same expression on an ordinary array.
source("support/fixtures.R")

dense <- array(1:210, c(5, 6, 7))
slab <- function(k) lazy(bytes(dense[, , k], 4), "<i4", c(5, 6, length(k)))
cube <- zw_concat(list(slab(1:3), slab(4), slab(5:7)), 3)

passed_on <- function(x, i, j) x[i, j, 2]
for (expression in expression(
  x[], x[, , ], x[2, 3, 4], x[2, 3, 4, drop = FALSE], x[5:1, 2, ], x[c(3, 1, 3), 2:3, c(7, 1)], x[c(2, 2), 1, 1],
  x[-1, -(2:3), 1], x[c(TRUE, FALSE), , 1], x[0, , 1], x[c(0, 2), 1.9, 1], x[NULL, 1, 1], x[FALSE, 1, ], x[17],
  x[c(210, 1, 7)], x[-(3:200)], x[dense %% 3 == 0], x[integer()], x[cbind(c(1, 5, 5), c(2, 6, 6), c(3, 7, 1))],
  x[matrix(1:4, 2)], passed_on(x, 1:2), dim(x), length(x), as.array(x), sum(x), range(x, 0L), mean(x), sqrt(x),
  x + x, 2 * x, -x, is.na(x), x[x > 200], apply(x, 3, max), as.vector(x), sd(x), summary(x), all.equal(x, dense),
  all.equal(x, dense + 1), x[dense < 0], x[c(TRUE, FALSE)], x[5.5, 6L, c(7, 0)], x[cbind(5.5, 1, 1)]
)) {
  if (!identical(eval(expression, list(x = cube)), eval(expression, list(x = dense)))) stop(deparse1(expression))
}

set.seed(1)
pick <- function(n) {
  ends <- sample(n, 2, replace = TRUE)
  switch(sample(4, 1), seq(ends[1], ends[2], by = sign(diff(ends) + 0.5) * sample(3, 1)),
         sample(n, sample(0:4, 1), replace = TRUE), -ends, runif(n) < 0.5)
}
for (round in 1:300) {
  index <- lapply(dim(dense), pick)
  same(do.call(`[`, c(list(cube), index)), do.call(`[`, c(list(dense), index)))
  same(do.call(zw_view, c(list(cube), index))[], do.call(`[`, c(list(dense), index, drop = FALSE)))
}

for (expression in expression(
  cube[6, 1, 1], cube[1:6, 1, 1], cube[NA, 1, 1], cube[NA_integer_, 1, 1], cube[c(-1, 1), 1, 1], cube["a", 1, 1],
  cube[1, 1], cube[1, 1, 1, 1], cube[211], cube[rep(FALSE, 6), 1, 1], cube[cbind(1, 1, 8)], cube[cbind(0, 1, 1)],
  cube[1e300, 1, 1], cube[list(1), 1, 1], cube[factor(3), 1, 1], zw_view(cube, 6, , ),
  cube[replace(dense > 9, 4, NA)], cube[cbind(1, NA, 1)], cube[NaN, 1, 1], cube[quote(stop()), 1, 1], zw_view(cube)
)) fails(eval(expression), "index")
fails(cube[1, 1, 1, drop = NA], "argument")

scalar <- lazy(bytes(2.5, 8), "<f8", integer())
same(list(scalar[], scalar[1], dim(scalar), length(scalar)), list(2.5, 2.5, NULL, 1L))

long <- zw_open(saved(list(.zarray = list(zarr_format = 2, shape = list(2^33), chunks = list(8), dtype = "|u1"))))
same(dim(long), 2^33)
same(long[2^33 - 1:0], c(0L, 0L))

# A collection at every allocation shows any value that the C code leaves unprotected.
gctorture(TRUE)
found <- list(cube[c(3, 1, 4), -1, ], cube[dense > 200])
gctorture(FALSE)
same(found, list(dense[c(3, 1, 4), -1, ], dense[dense > 200]))
