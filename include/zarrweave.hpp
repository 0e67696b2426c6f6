// zarrweave for C++17: owners, exceptions and typed reads over zarrweave.h, which holds the contracts.
//
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Objects are immutable. Copies share one handle, and any thread may use them. Every failure throws zw::Error.
// For a C function that has no wrapper, pass get() to zw::check or zw::make.

#ifndef ZARRWEAVE_HPP
#define ZARRWEAVE_HPP

#include <algorithm>
#include <chrono>
#include <complex>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "zarrweave.h"

namespace zw {

using Shape = std::vector<std::uint64_t>;

/// Gets the elements done and the total, on the calling thread. Return false, or throw, to stop the read.
struct Progress {
  std::function<bool(std::uint64_t done, std::uint64_t total)> report;
  std::chrono::milliseconds interval{100};
};

class Error : public std::runtime_error {
 public:
  Error(zw_status status, const std::string &message) : std::runtime_error(message), status_(status) {}
  zw_status status() const noexcept { return status_; }

 private:
  zw_status status_;
};

/// Calls a C function with all its arguments but `err`, and throws if it fails.
template <class Function, class... Arguments>
void check(Function function, Arguments... arguments) {
  zw_error *error = nullptr;
  const zw_status status = function(arguments..., &error);
  const std::unique_ptr<zw_error, void (*)(zw_error *)> owner(error, zw_error_free);
  if (status != ZW_OK) throw Error(status, zw_error_message(error));
}

/// As check, for a function whose last argument before `err` receives something that `release` frees.
template <class T, class Function, class... Arguments>
std::shared_ptr<const T> make(void (*release)(T *), Function function, Arguments... arguments) {
  T *made = nullptr;
  check(function, arguments..., &made);
  return std::shared_ptr<T>(made, release);
}

namespace detail {

template <class T>
class Handle {
 public:
  explicit Handle(std::shared_ptr<const T> handle) : handle_(std::move(handle)) {}
  const T *get() const noexcept { return handle_.get(); }

 protected:
  std::shared_ptr<const T> handle_;
};

/// C would silently cut the text at a zero byte.
inline const char *c_str(const std::string &text) {
  if (text.find('\0') != std::string::npos) throw Error(ZW_ERROR_ARGUMENT, "a text argument holds a zero byte");
  return text.c_str();
}

inline std::size_t product(const Shape &shape) {
  std::size_t size = 1;
  for (const auto length : shape) {
    if (length && size > SIZE_MAX / length) throw Error(ZW_ERROR_LIMIT, "a shape has more than 2^64 elements");
    size *= length;
  }
  return size;
}

template <class... Call>
Shape shape(Call... call) {
  std::uint64_t lengths[ZW_MAX_DIMS];
  std::size_t ndim = 0;
  check(call..., lengths, std::size_t{ZW_MAX_DIMS}, &ndim);
  return Shape(lengths, lengths + ndim);
}

template <class... Call>
std::string text(Call... call) {
  const auto buffer = make(zw_buffer_free, call...);
  return std::string(buffer->data, buffer->data + buffer->len);
}

template <class... Call>
std::vector<std::string> strings(Call... call) {
  const auto list = make(zw_strings_free, call...);
  std::vector<std::string> items;
  items.reserve(list->count);
  for (std::size_t i = 0; i < list->count; i++) {
    items.emplace_back(list->data + list->offsets[i], list->data + list->offsets[i + 1] - 1);
  }
  return items;
}

/// Runs `read` under `progress`. What the callback throws is held until the C call has returned.
template <class Read>
void watch(const Progress &progress, Read read) {
  struct State {
    const Progress &progress;
    std::exception_ptr thrown;
  } state{progress, nullptr};
  const auto callback = [](void *context, std::uint64_t done, std::uint64_t total) {
    State &own = *static_cast<State *>(context);
    try {
      return own.progress.report(done, total);
    } catch (...) {
      own.thrown = std::current_exception();
      return false;
    }
  };
  const zw_progress watcher{callback, &state, static_cast<std::uint32_t>(progress.interval.count())};
  try {
    read(progress.report ? &watcher : nullptr);
  } catch (const Error &) {
    if (state.thrown) std::rethrow_exception(state.thrown);
    throw;
  }
}

template <class T>
constexpr zw_dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return ZW_BOOL;
  else if constexpr (std::is_same_v<T, float>) return ZW_FLOAT32;
  else if constexpr (std::is_same_v<T, double>) return ZW_FLOAT64;
  else if constexpr (std::is_same_v<T, std::complex<float>>) return ZW_COMPLEX64;
  else if constexpr (std::is_same_v<T, std::complex<double>>) return ZW_COMPLEX128;
  else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8, "no array holds this type; use Array::read_bytes");
    constexpr bool sign = std::is_signed_v<T>;
    if (sizeof(T) == 1) return sign ? ZW_INT8 : ZW_UINT8;
    if (sizeof(T) == 2) return sign ? ZW_INT16 : ZW_UINT16;
    if (sizeof(T) == 4) return sign ? ZW_INT32 : ZW_UINT32;
    return sign ? ZW_INT64 : ZW_UINT64;
  }
}

template <class T>
constexpr bool holds(zw_dtype dtype) {
  if constexpr (std::is_same_v<T, std::string>) {
    return dtype == ZW_STRING || dtype == ZW_BYTES || dtype == ZW_FIXED_STRING || dtype == ZW_FIXED_BYTES;
  } else {
    return dtype_of<T>() == (dtype == ZW_DATETIME || dtype == ZW_TIMEDELTA ? ZW_INT64 : dtype);
  }
}

}  // namespace detail

/// The values of one read, in C order. Unlike a vector, it is not zeroed first, which would touch every page twice.
template <class T>
class Values {
 public:
  explicit Values(Shape shape) : shape_(std::move(shape)), size_(detail::product(shape_)), data_(new T[size_]) {}
  const Shape &shape() const noexcept { return shape_; }
  std::size_t size() const noexcept { return data_ ? size_ : 0; }
  T *data() noexcept { return data_.get(); }
  const T *data() const noexcept { return data_.get(); }
  T *begin() noexcept { return data(); }
  T *end() noexcept { return data() + size(); }
  const T *begin() const noexcept { return data(); }
  const T *end() const noexcept { return data() + size(); }
  T &operator[](std::size_t i) noexcept { return data_[i]; }
  const T &operator[](std::size_t i) const noexcept { return data_[i]; }

 private:
  Shape shape_;
  std::size_t size_;
  std::unique_ptr<T[]> data_;
};

/// A Python slice. Bounds may be negative, or left out as zw::omitted.
struct Slice {
  explicit constexpr Slice(std::int64_t first, std::int64_t before, std::int64_t stride = 1)
      : start(first), stop(before), step(stride) {}
  std::int64_t start, stop, step;
};
inline constexpr std::int64_t omitted = ZW_OMITTED;
inline constexpr Slice all{omitted, omitted};

using Positions = std::vector<std::int64_t>;

/// Picks the elements whose flag is not 0, over as many axes as it has. The flags are in C order.
struct Mask {
  Shape shape;
  std::vector<std::uint8_t> flags;
};

/// What to take from one axis: a position, which drops the axis; a slice; a list of positions; or a mask.
class Index {
 public:
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Index(Integer position) : item_{ZW_INDEX_AT, static_cast<std::int64_t>(position), 0, 0, nullptr, nullptr, 0} {
    if (std::is_unsigned_v<Integer> && item_.start < 0) throw Error(ZW_ERROR_INDEX, "a position is beyond 2^63");
  }
  Index(Slice slice) : item_{ZW_INDEX_SLICE, slice.start, slice.stop, slice.step, nullptr, nullptr, 0} {}
  Index(Positions positions) {
    Shape shape{positions.size()};
    hold(ZW_INDEX_ARRAY, std::move(shape), std::move(positions));
  }
  Index(Mask mask) {
    if (detail::product(mask.shape) != mask.flags.size()) throw Error(ZW_ERROR_INDEX, "the flags do not fill the mask");
    hold(ZW_INDEX_MASK, std::move(mask.shape), std::move(mask.flags));
  }

  /// The result points into this object.
  zw_index to_c() const noexcept { return item_; }

 private:
  template <class List>
  void hold(std::uint32_t kind, Shape shape, List values) {
    const auto held = std::make_shared<std::pair<Shape, List>>(std::move(shape), std::move(values));
    item_ = {kind, 0, 0, 0, held->second.data(), held->first.data(), held->first.size()};
    held_ = held;
  }

  zw_index item_;
  std::shared_ptr<const void> held_;
};

/// One item for each leading axis; the other axes are taken whole. Each list picks along its own axis.
struct Indices {
  Indices(std::initializer_list<Index> list = {}) : items(list) {}
  explicit Indices(std::vector<Index> list, std::uint32_t how = ZW_INDEXING_OUTER)
      : items(std::move(list)), indexing(how) {}
  std::vector<Index> items;
  std::uint32_t indexing = ZW_INDEXING_OUTER;
};

/// Indices whose lists are read side by side, as the coordinates of points. The points come first in the output.
inline Indices points(std::vector<Index> items) { return Indices(std::move(items), ZW_INDEXING_POINTS); }

/// Indices resolved against a shape.
class Selection : public detail::Handle<zw_selection> {
 public:
  Selection(const Shape &shape, const Indices &indices) : Handle(nullptr) {
    std::vector<zw_index> items;
    items.reserve(indices.items.size());
    for (const Index &index : indices.items) items.push_back(index.to_c());
    handle_ = make(zw_selection_free, zw_selection_new, shape.data(), shape.size(), items.data(), items.size(),
                   indices.indexing);
  }
  Shape shape() const { return detail::shape(zw_selection_shape, get()); }
};

/// A chunk in a file. `length` is ZW_WHOLE_FILE if it is all of that file.
struct Virtual {
  std::string location;
  std::int64_t offset, length;
};
using Inline = std::vector<std::uint8_t>;
using Missing = std::monostate;
using Reference = std::variant<Missing, Virtual, Inline>;

class Manifest : public detail::Handle<zw_manifest> {
 public:
  using Handle::Handle;
  Shape shape() const { return detail::shape(zw_manifest_shape, get()); }

  Reference at(const Shape &chunk) const {
    const auto row = make(zw_references_free, zw_manifest_lookup, get(), chunk.data(), std::size_t{1}, chunk.size());
    if (*row->location_ids == ZW_MISSING) return Missing{};
    if (*row->location_ids != ZW_INLINE) return Virtual{row->locations, *row->offsets, *row->lengths};
    return Inline(row->inline_data + *row->offsets, row->inline_data + *row->offsets + *row->lengths);
  }
};

class Array;

/// An array or a group.
class Node : public detail::Handle<zw_node> {
 public:
  using Handle::Handle;
  bool is_array() const noexcept { return zw_node_is_array(get()); }

  /// A group's members, and the one at a path such as "surface/temp".
  std::vector<std::string> names() const { return detail::strings(zw_group_names, get()); }
  Node child(const std::string &path) const {
    return Node(make(zw_node_free, zw_node_child, get(), detail::c_str(path)));
  }
  /// The array at `path`; by default, this node itself.
  Array array(const std::string &path = "") const;

  std::vector<std::string> attribute_names() const { return detail::strings(zw_node_attribute_names, get()); }
  Array attribute(const std::string &name) const;
  /// The JSON of zw_node_describe.
  std::string describe() const { return detail::text(zw_node_describe, get()); }
  std::vector<std::string> sources() const { return detail::strings(zw_node_sources, get()); }

  void save(const std::string &location, const std::string &options_json = "{}") const {
    check(zw_node_save, get(), detail::c_str(location), detail::c_str(options_json));
  }
};

class Array : public Node {
 public:
  /// Throws for a group.
  explicit Array(const Node &node) : Node(node), shape_(detail::shape(zw_array_shape, get())) {
    check(zw_array_dtype, get(), &dtype_, &item_size_);
  }
  const Shape &shape() const noexcept { return shape_; }
  zw_dtype dtype() const noexcept { return dtype_; }
  std::size_t item_size() const noexcept { return item_size_; }
  std::string dtype_name() const { return detail::text(zw_array_dtype_name, get()); }
  std::vector<std::string> dims() const { return detail::strings(zw_array_dims, get()); }

  /// Lazy views: with values unpacked and masked, and of a slice.
  Array unpacked() const { return derive(zw_array_unpacked); }
  Array view(const Indices &indices) const { return derive(zw_array_view, Selection(shape_, indices).get()); }

  /// `T` must be the array's own type.
  template <class T>
  Values<T> read(const Indices &indices = {}, const Progress &progress = {}) const {
    require<T>();
    const Selection selection(shape_, indices);
    Values<T> values(selection.shape());
    if constexpr (std::is_same_v<T, std::string>) {
      detail::watch(progress, [&](const zw_progress *watcher) {
        const zw_selection *one = selection.get();
        auto items = detail::strings(zw_array_read_strings, get(), &one, std::size_t{1}, watcher);
        std::move(items.begin(), items.end(), values.begin());
      });
    } else {
      read_bytes(selection, values.data(), values.size() * sizeof(T), progress);
    }
    return values;
  }

  /// `T` may be any type of number that holds every value of the array's.
  template <class T>
  Values<T> read_as(const Indices &indices = {}, const Progress &progress = {}) const {
    const Selection selection(shape_, indices);
    Values<T> values(selection.shape());
    detail::watch(progress, [&](const zw_progress *watcher) {
      check(zw_array_read_as, get(), selection.get(), detail::dtype_of<T>(), nullptr, values.data(),
            values.size() * sizeof(T), watcher);
    });
    return values;
  }

  /// Fills a contiguous container of exactly the selection's size.
  template <class Container>
  void read_into(Container &out, const Indices &indices = {}, const Progress &progress = {}) const {
    using T = std::remove_pointer_t<decltype(std::data(out))>;
    static_assert(std::is_trivially_copyable_v<T>, "use read<std::string>");
    require<T>();
    read_bytes(Selection(shape_, indices), std::data(out), std::size(out) * sizeof(T), progress);
  }

  /// Reads any type of fixed size, such as records and half floats.
  void read_bytes(const Selection &selection, void *out, std::size_t len, const Progress &progress = {}) const {
    detail::watch(progress, [&](const zw_progress *watcher) {
      check(zw_array_read_selection, get(), selection.get(), out, len, watcher);
    });
  }

  /// Empty for a view, and for a concatenation of parts that share no grid.
  std::optional<Manifest> manifest() const {
    const Manifest found(make(zw_manifest_free, zw_array_manifest, get()));
    return found.get() ? std::optional(found) : std::nullopt;
  }

  /// The coordinates in the manifest of the chunk that holds an element.
  Shape chunk_of(const Positions &index) const {
    Shape chunk(index.size());
    const auto grid = make(zw_grid_free, zw_array_grid, get());
    check(zw_grid_chunk_of, grid.get(), true, index.data(), std::size_t{1}, index.size(), chunk.data());
    return chunk;
  }

  std::size_t part_count() const {
    std::size_t count = 0;
    check(zw_array_part_count, get(), &count);
    return count;
  }
  Array part(std::size_t number) const { return derive(zw_array_part, number); }

  /// The part that holds `index` of the joined axis, and the index within that part.
  std::pair<std::size_t, std::uint64_t> locate(std::int64_t index) const {
    std::pair<std::size_t, std::uint64_t> found;
    check(zw_array_locate, get(), index, &found.first, &found.second);
    return found;
  }

 private:
  template <class Function, class... Arguments>
  Array derive(Function function, Arguments... arguments) const {
    return Array(Node(make(zw_node_free, function, get(), arguments...)));
  }

  template <class T>
  void require() const {
    if (!detail::holds<T>(dtype_)) {
      throw Error(ZW_ERROR_ARGUMENT, "the array holds " + dtype_name() + ", which is not the type asked for");
    }
  }

  Shape shape_;
  zw_dtype dtype_;
  std::size_t item_size_;
};

inline Array Node::array(const std::string &path) const { return Array(child(path)); }

inline Array Node::attribute(const std::string &name) const {
  return Array(Node(make(zw_node_free, zw_node_attribute, get(), detail::c_str(name))));
}

inline Node open(const std::string &location, const std::string &options_json = "{}") {
  return Node(make(zw_node_free, zw_open, detail::c_str(location), detail::c_str(options_json)));
}

namespace detail {

template <class Function, class Part>
Part join(Function function, const std::vector<Part> &parts, std::int64_t axis, const char *dim, double tolerance) {
  std::vector<const zw_node *> handles;
  for (const Part &part : parts) handles.push_back(part.get());
  return Part(Node(make(zw_node_free, function, handles.data(), handles.size(), axis, dim, tolerance)));
}

}  // namespace detail

/// Joins Arrays or Nodes lazily, along an axis or a named dimension.
template <class Part = Node>
Part concat(const std::vector<Part> &parts, std::int64_t axis) {
  return detail::join(zw_concat, parts, axis, nullptr, 0.0);
}
template <class Part = Node>
Part concat(const std::vector<Part> &parts, const std::string &dim, double tolerance = 0.0) {
  return detail::join(zw_concat, parts, 0, detail::c_str(dim), tolerance);
}

/// Joins along a new axis, which `dim` names unless it is empty.
template <class Part = Node>
Part stack(const std::vector<Part> &parts, std::int64_t axis = 0, const std::string &dim = "", double tolerance = 0.0) {
  return detail::join(zw_stack, parts, axis, dim.empty() ? nullptr : detail::c_str(dim), tolerance);
}

}  // namespace zw

#endif  // ZARRWEAVE_HPP
