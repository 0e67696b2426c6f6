/* The driver for GDAL's multidimensional API, which has slices but no lists, masks or points. */
#include <cpl_conv.h>
#include <cpl_string.h>
#include <gdal.h>

#include "driver.h"

/* A dataset may not be shared between threads. */
static struct {
  GDALDatasetH dataset;
  GDALMDArrayH array;
} opened[MAX_THREADS];
static GDALExtendedDataTypeH type;
static bool is_threaded;

static void load(void) {
  GDALAllRegister();
  is_threaded = getenv("GDAL_NUM_THREADS");
}

static void close_array(size_t thread) {
  GDALMDArrayRelease(opened[thread].array);
  GDALClose(opened[thread].dataset);
  opened[thread].array = NULL, opened[thread].dataset = NULL;
}

static bool is_image(void) { return !strcmp(CPLGetExtension(location), "tif"); }

static void open_array(size_t thread) {
  GDALDatasetH dataset = is_image() ? GDALOpen(location, GA_ReadOnly)
                                    : GDALOpenEx(CPLSPrintf("ZARR:\"%s\"", location), GDAL_OF_MULTIDIM_RASTER, 0, 0, 0);
  if (!(opened[thread].dataset = dataset)) exit(EXIT_FAILURE);
  GDALGroupH root = GDALDatasetGetRootGroup(dataset);
  opened[thread].array =
      root ? GDALGroupOpenMDArray(root, name, NULL) : GDALRasterBandAsMDArray(GDALGetRasterBand(dataset, 1));
  GDALGroupRelease(root);
  if (!opened[thread].array) exit(EXIT_FAILURE);
  if (!type) type = GDALMDArrayGetDataType(opened[thread].array);
}

/* No round may find what the last one decoded. Chunks are cached with the dataset, and references by their path. */
static void prepare(void) {
  if (is("open")) {
    close_array(0);
    ndim = number_count / 3;
    location = strdup(CPLSPrintf("/.%s", location));
    return;
  }
  for (size_t thread = 0; thread < threads; thread++) close_array(thread), open_array(thread);
  ndim = GDALMDArrayGetDimensionCount(opened[0].array);
}

static values perform(size_t key, size_t thread) {
  if (is("open")) open_array(thread);
  GDALMDArrayH array = opened[thread].array;
  uint64_t start[MAX_DIMS], count[MAX_DIMS];
  int64_t step[MAX_DIMS];
  size_t span[MAX_DIMS], len = slices(key, start, count, step) * GDALExtendedDataTypeGetSize(type);
  for (size_t axis = 0; axis < ndim; axis++) span[axis] = (count[axis] - 1) * step[axis] + 1;
  /* Zarr is decoded on several threads only into a cache, which must be asked for. Small reads lose by it. */
  bool advise = is_threaded && !is_image() && key_count == 1;
  if (advise && !GDALMDArrayAdviseRead(array, (GUInt64 *)start, span)) exit(EXIT_FAILURE);
  void *out = malloc(len);
  if (!GDALMDArrayRead(array, (GUInt64 *)start, count, (GInt64 *)step, NULL, type, out, out, len)) exit(EXIT_FAILURE);
  return (values){out, NULL, len};
}

/* Stores one element as NumPy has it, and frees the text that it points to. */
static void release_element(GDALExtendedDataTypeH of, char *element, FILE *dump) {
  if (GDALExtendedDataTypeGetClass(of) == GEDTC_COMPOUND) {
    size_t count;
    GDALEDTComponentH *fields = GDALExtendedDataTypeGetComponents(of, &count);
    for (size_t n = 0; n < count; n++) {
      GDALExtendedDataTypeH field = GDALEDTComponentGetType(fields[n]);
      release_element(field, element + GDALEDTComponentGetOffset(fields[n]), dump);
      GDALExtendedDataTypeRelease(field);
    }
    GDALExtendedDataTypeFreeComponents(fields, count);
  } else if (GDALExtendedDataTypeGetClass(of) == GEDTC_STRING) {
    char *text = *(char **)element;
    size_t len = text ? strlen(text) : 0, width = GDALExtendedDataTypeGetMaxStringLength(of);
    for (size_t n = 0; dump && n < (of == type ? len + 1 : width); n++) fputc(n < len ? text[n] : 0, dump);
    CPLFree(text);
  } else if (dump) {
    fwrite(element, 1, GDALExtendedDataTypeGetSize(of), dump);
  }
}

static void release(values result, FILE *dump) {
  if (GDALExtendedDataTypeGetClass(type) != GEDTC_NUMERIC) {
    size_t size = GDALExtendedDataTypeGetSize(type);
    for (size_t at = 0; at < result.len; at += size) release_element(type, (char *)result.data + at, dump);
  } else if (dump) {
    fwrite(result.data, 1, result.len, dump);
  }
  free(result.data);
}
