#include <fstream>
#include <zarrweave.hpp>

int main(int, char **argv) {
  const zw::Array temp = zw::open(argv[1]).array("temp").unpacked();
  std::ofstream file(argv[2], std::ios::binary);
  const zw::Indices all, some{zw::Slice(zw::omitted, zw::omitted, -7), 3, zw::Slice(1, zw::omitted, 2)};
  for (const zw::Indices &indices : {all, some}) {
    for (const double value : temp.read<float>(indices))
      file.write(reinterpret_cast<const char *>(&value), sizeof value);
  }
}
