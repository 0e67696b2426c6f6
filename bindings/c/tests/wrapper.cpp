// The C++ wrapper: types, ownership and exceptions.
#include <array>
#include <cmath>
#include <zarrweave.hpp>

#include "support.h"

template <class T>
static bool holds(const zw::Values<T> &values, const zw::Shape &shape, const std::vector<T> &expected) {
  return values.shape() == shape && std::equal(values.begin(), values.end(), expected.begin(), expected.end());
}

template <class Action>
static zw_status failure(Action action) {
  try {
    action();
    return ZW_OK;
  } catch (const zw::Error &error) {
    return *error.what() ? error.status() : ZW_OK;
  }
}
#define THROWS(status, ...) EXPECT(failure([&] { __VA_ARGS__; }) == status)

using Names = std::vector<std::string>;

static void metadata(const zw::Node &root) {
  EXPECT(root.names() == Names{"grid", "packed", "words"});
  EXPECT(root.attribute_names() == Names{"title", "range"});
  EXPECT(root.attribute("title").read<std::string>()[0] == "sample");
  EXPECT(holds(root.attribute("range").read<double>(), {2}, {0.5, 2}));
  EXPECT(root.describe().find("sample") != std::string::npos && root.sources().size() == 1);
  const zw::Array grid = root.array("grid");
  EXPECT(grid.shape() == zw::Shape{4, 3} && grid.dims() == Names{"y", "x"});
  EXPECT(grid.dtype() == ZW_INT16 && grid.item_size() == 2 && grid.dtype_name() == "int16");
  THROWS(ZW_ERROR_KEY, root.child("absent"));
  THROWS(ZW_ERROR_ARGUMENT, root.array());
  THROWS(ZW_ERROR_ARGUMENT, root.child(std::string("grid\0x", 6)));
  THROWS(ZW_ERROR_NOT_FOUND, zw::open("absent.zw"));
}

static void reads(const zw::Node &root) {
  const zw::Array grid = root.array("grid");
  EXPECT(holds(grid.read<int16_t>(), {4, 3}, {std::begin(GRID_VALUES), std::end(GRID_VALUES)}));
  EXPECT(holds(grid.read<int16_t>({1}), {3}, {3, 4, 5}));
  EXPECT(holds(grid.read<int16_t>({0}), {3}, {0, 1, 2}));
  EXPECT(holds(grid.read<int16_t>({-1, 2u}), {}, {11}));
  EXPECT(holds(grid.read<int16_t>({zw::Slice(zw::omitted, zw::omitted, -2), 0}), {2}, {9, 3}));
  EXPECT(holds(grid.read<int16_t>({zw::Slice(2, 2), zw::all}), {0, 3}, {}));
  const zw::Positions rows{3, 0}, columns{2, 1};
  EXPECT(holds(grid.read<int16_t>({rows}), {2, 3}, {9, 10, 11, 0, 1, 2}));
  EXPECT(holds(grid.read<int16_t>({rows, columns}), {2, 2}, {11, 10, 2, 1}));
  EXPECT(holds(grid.read<int16_t>(zw::points({rows, columns})), {2}, {11, 1}));
  EXPECT(holds(grid.read<int16_t>({zw::Mask{{4}, {0, 1, 0, 2}}, 0}), {2}, {3, 9}));
  EXPECT(holds(grid.read<int16_t>(zw::points({zw::Mask{{4, 3}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0}}})), {2}, {0, 5}));
  THROWS(ZW_ERROR_INDEX, grid.read<int16_t>({zw::Mask{{4}, {1}}}));
  EXPECT(holds(grid.read_as<double>({1}), {3}, {3, 4, 5}));
  THROWS(ZW_ERROR_ARGUMENT, grid.read_as<uint32_t>());
  EXPECT(holds(grid.view({zw::all, 1}).read<int16_t>({zw::Slice(1, 3)}), {2}, {4, 7}));
  EXPECT(holds<std::string>(root.array("words").read<std::string>(), {2}, {"\xc3\xa9", ""}));

  const std::string padded =
      R"({".zarray": {"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|S2"}, "0": "a\u0000bc"})";
  const zw::Node text(zw::make(zw_node_free, zw_open_references, padded.data(), padded.size(), nullptr));
  EXPECT(holds<std::string>(text.array().read<std::string>(), {2}, {"a", "bc"}));

  const auto unpacked = root.array("packed").unpacked().read<double>({3});
  EXPECT(unpacked[0] == 2 && std::isnan(unpacked[2]));

  std::array<int16_t, 3> row{};
  grid.read_into(row, {2});
  EXPECT(row == std::array<int16_t, 3>{6, 7, 8});
  THROWS(ZW_ERROR_ARGUMENT, grid.read_into(row));
  THROWS(ZW_ERROR_ARGUMENT, grid.read<uint16_t>());
  THROWS(ZW_ERROR_ARGUMENT, grid.read<std::complex<float>>());
  THROWS(ZW_ERROR_ARGUMENT, grid.read<bool>());
  THROWS(ZW_ERROR_INDEX, grid.read<int16_t>({4}));
  THROWS(ZW_ERROR_INDEX, grid.read<int16_t>({0, 0, 0}));
  THROWS(ZW_ERROR_INDEX, grid.read<int16_t>({SIZE_MAX}));
}

static void progress(const zw::Array &grid) {
  const std::chrono::milliseconds always(0);
  THROWS(ZW_ERROR_CANCELLED, grid.read<int16_t>({}, {[](auto, auto) { return false; }, always}));
  int caught = 0;
  try {
    grid.read<int16_t>({}, {[](auto, auto) -> bool { throw 7; }, always});
  } catch (int thrown) {
    caught = thrown;
  }
  EXPECT(caught == 7);
}

static void joins_and_manifests(const zw::Node &root) {
  const zw::Array grid = root.array("grid"), packed = root.array("packed");
  EXPECT(holds(zw::concat<zw::Array>({grid, grid}, "x").read<int16_t>({0}), {6}, {0, 1, 2, 0, 1, 2}));
  EXPECT(zw::stack(std::vector{grid, grid}, 0, "member").dims() == Names{"member", "y", "x"});
  zw::concat({root, root}, "y").save("joined.zw");
  EXPECT(zw::open("joined.zw").array("grid").shape() == zw::Shape{8, 3});
  THROWS(ZW_ERROR_CONCAT, zw::concat({grid, packed}, 1));

  const zw::Array joined = zw::concat(std::vector{grid, grid.view({zw::Slice(1, 4, 2)})}, 0);
  EXPECT(joined.part_count() == 2 && joined.locate(5) == std::pair<size_t, uint64_t>{1, 1});
  EXPECT(holds(joined.part(1).read<int16_t>({1}), {3}, {9, 10, 11}) && !joined.manifest());

  const zw::Manifest manifest = packed.manifest().value();
  EXPECT(manifest.shape() == zw::Shape{3, 1} && packed.chunk_of({3, 2}) == zw::Shape{1, 0});
  const auto first = std::get<zw::Virtual>(manifest.at({0, 0}));
  EXPECT(first.location == root.sources()[0] && first.offset == 0 && first.length == 12);
  EXPECT(std::get<zw::Inline>(manifest.at({1, 0})) == zw::Inline{1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 255, 255});
  EXPECT(std::holds_alternative<zw::Missing>(manifest.at({2, 0})));

  const auto plan = zw::make(zw_plan_free, zw_array_plan, grid.get(), zw::Selection(grid.shape(), {3}).get(), false);
  EXPECT(zw_plan_len(plan.get()) == 1);
}

int main() {
  write_sample();
  const zw::Node root = zw::open("sample.json", R"({"threads": 1})");
  metadata(root);
  reads(root);
  progress(zw::open("sample.json").array("grid"));
  joins_and_manifests(root);
  return failures != 0;
}
