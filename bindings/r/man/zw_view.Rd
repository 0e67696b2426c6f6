\name{zw_view}
\alias{zw_view}
\alias{[.zarrweave_array}
\title{Read or Slice an Array}
\description{
  \code{[} reads a selection in one call to the library, and \code{x[]} reads everything.
  \code{zw_view} reads nothing: it gives the selection as another lazy array, and drops no dimension.
}
\usage{
\method{[}{zarrweave_array}(x, ..., drop = TRUE, int64 = NULL)
zw_view(x, ...)
}
\arguments{
  \item{x}{An array. Its dimensions are reversed: \code{temp(time, lat, lon)} is indexed \code{[lon, lat, time]}.}
  \item{...}{One positive, negative, logical or empty subscript for each dimension. \code{[} also takes a single
    vector, or a matrix with one row for each element. \code{NA} and positions out of bounds are errors.}
  \item{drop}{Whether to drop dimensions of length 1.}
  \item{int64}{Overrides the choice made in \code{\link{zw_open}}.}
}
\value{
  An ordinary vector or array. Integers of up to 16 bits and \code{int32} give integers, except that a result
  that holds \eqn{-2^{31}}{-2^31}, which R would take for \code{NA}, is double. Other real numbers give
  doubles, text gives strings, and records give a raw array whose first dimension holds the bytes of each.
}
\examples{
temp <- zw_open(system.file("extdata", "example.json", package = "zarrweave"))$temp
temp[, 2]
temp[cbind(1:2, 1:2)]
zw_view(temp, -1, )
}
