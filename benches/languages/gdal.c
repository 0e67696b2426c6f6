/* The same read through GDAL's multidimensional API. LOCATION is Kerchunk JSON. */
#include <cpl_string.h>
#include <gdal.h>
#include <string.h>

#include "timing.h"

static GDALMDArrayH array;
static GDALExtendedDataTypeH type;
static GUInt64 start[32];
static size_t shape[32];

static int read_whole(void *out, size_t len) {
  return GDALMDArrayRead(array, start, shape, NULL, NULL, type, out, out, len);
}

/* GDAL decodes on several threads only into a cache, which must be asked for. */
static int advise_and_read(void *out, size_t len) {
  return GDALMDArrayAdviseReadEx(array, start, shape, (char *[]){"NUM_THREADS=ALL_CPUS", NULL}) && read_whole(out, len);
}

int main(int argc, char **argv) {
  int advise = argc > 1 && !strcmp(argv[1], "--advise");
  argc -= advise, argv += advise;
  if (argc != 4) {
    fputs("usage: gdal [--advise] LOCATION ARRAY ROUNDS\n", stderr);
    return EXIT_FAILURE;
  }
  GDALAllRegister();
  const char *name = CPLSPrintf("ZARR:\"%s\"", argv[1]);
  GDALDatasetH dataset = GDALOpenEx(name, GDAL_OF_MULTIDIM_RASTER | GDAL_OF_VERBOSE_ERROR, NULL, NULL, NULL);
  if (!dataset || !(array = GDALGroupOpenMDArray(GDALDatasetGetRootGroup(dataset), argv[2], NULL))) return EXIT_FAILURE;
  size_t ndim;
  GDALDimensionH *dimensions = GDALMDArrayGetDimensions(array, &ndim);
  if (ndim > 32) return EXIT_FAILURE;
  for (size_t axis = 0; axis < ndim; axis++) shape[axis] = GDALDimensionGetSize(dimensions[axis]);
  type = GDALMDArrayGetDataType(array);
  size_t len = GDALMDArrayGetTotalElementsCount(array) * GDALExtendedDataTypeGetSize(type);
  return report(atoi(argv[3]), len, advise ? advise_and_read : read_whole);
}
