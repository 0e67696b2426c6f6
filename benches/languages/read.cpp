// Prints the median seconds of a whole-array read into a new buffer: read LOCATION ARRAY ROUNDS
#include <cstdio>
#include <zarrweave.hpp>

template <class T>
static double time_read(const zw::Array &array) {
  const auto start = std::chrono::steady_clock::now();
  const auto values = array.read<T>();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main(int argc, char **argv) {
  if (argc != 4) return std::fputs("usage: read LOCATION ARRAY ROUNDS\n", stderr), 1;
  const zw::Array array = zw::open(argv[1]).array(argv[2]);
  std::vector<double> seconds(std::stoul(argv[3]));
  for (double &round : seconds)
    round = array.dtype() == ZW_FLOAT32 ? time_read<float>(array) : time_read<double>(array);
  std::sort(seconds.begin(), seconds.end());
  std::printf("%.6f\n", seconds.at(seconds.size() / 2));
}
