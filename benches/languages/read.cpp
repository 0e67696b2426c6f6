// The C++ driver. run.py describes the arguments and the protocol.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <thread>
#include <zarrweave.hpp>

struct Job {
  std::string operation, location, name, argument;
  std::size_t threads;
};

static std::vector<zw::Indices> keys_of(const Job &job, const zw::Shape &shape) {
  if (job.operation == "save") return {};
  zw::Positions numbers(std::filesystem::file_size(job.argument) / 8);
  std::ifstream(job.argument).read(reinterpret_cast<char *>(numbers.data()), numbers.size() * 8);
  if (job.operation == "rows") return {zw::Indices{numbers}};
  if (job.operation == "mask") {
    std::size_t size = 1;
    for (const auto length : shape) size *= length;
    zw::Mask mask{shape, std::vector<std::uint8_t>(size)};
    for (const auto position : numbers) mask.flags[position] = 1;
    return {zw::points({mask})};
  }
  const bool points = job.operation == "points";
  const std::size_t width = points ? numbers.size() / shape.size() : 3;
  std::vector<zw::Indices> keys;
  for (auto n = numbers.begin(); n != numbers.end();) {
    std::vector<zw::Index> items;
    for (; items.size() < shape.size(); n += width) {
      if (points) items.push_back(zw::Positions(n, n + width));
      else items.push_back(zw::Slice(n[0], n[0] + n[1] * n[2], n[2]));
    }
    keys.push_back(points ? zw::points(items) : zw::Indices(items));
  }
  return keys;
}

// `char` stands for the bytes of records.
template <class T>
static zw::Values<T> read(const zw::Array &array, const zw::Indices &key) {
  if constexpr (std::is_same_v<T, char>) {
    const zw::Selection selection(array.shape(), key);
    zw::Shape shape = selection.shape();
    shape.push_back(array.item_size());
    zw::Values<char> bytes(shape);
    array.read_bytes(selection, bytes.data(), bytes.size());
    return bytes;
  } else {
    return array.read<T>(key);
  }
}

template <class T>
static void write(std::ostream &out, const zw::Values<T> &values) {
  if constexpr (std::is_same_v<T, std::string>) {
    for (const std::string &text : values) out << text << '\0';
  } else {
    out.write(reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T));
  }
}

template <class T>
static void serve(const Job &job, const zw::Node &root, const zw::Array &array) {
  const auto keys = keys_of(job, array.shape());
  for (std::string dump; std::getline(std::cin, dump);) {
    std::vector<std::optional<zw::Values<T>>> results(keys.size());
    const auto work = [&](const zw::Array &from, std::size_t thread) {
      for (std::size_t n = thread; n < keys.size(); n += job.threads) results[n] = read<T>(from, keys[n]);
    };
    std::vector<std::thread> workers;
    const auto start = std::chrono::steady_clock::now();
    if (job.operation == "save") root.save(job.argument, R"({"overwrite": true})");
    for (std::size_t thread = 1; thread < job.threads; thread++) workers.emplace_back(work, array, thread);
    work(job.operation == "open" ? zw::open(job.location).array(job.name) : array, 0);
    for (std::thread &worker : workers) worker.join();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

    if (!dump.empty()) {
      std::ofstream file(dump);
      for (const auto &values : results) write(file, *values);
    }
    results.clear();
    std::cout << seconds.count() << std::endl;
  }
}

int main(int argc, char **argv) {
  if (argc != 6) return 0;
  const Job job{argv[1], argv[2], argv[3], argv[4], std::stoul(argv[5])};
  const zw::Node root = zw::open(job.location);
  switch (const zw::Array array = root.array(job.name); array.dtype()) {
    case ZW_FLOAT32: serve<float>(job, root, array); break;
    case ZW_INT16: serve<std::int16_t>(job, root, array); break;
    case ZW_STRING: serve<std::string>(job, root, array); break;
    default: serve<char>(job, root, array);
  }
}
