// Lists every array with its type and dimensions: tree LOCATION
#include <iostream>
#include <zarrweave.hpp>

static void list(const zw::Node &node, const std::string &path) {
  if (!node.is_array()) {
    for (const auto &name : node.names()) list(node.child(name), path + "/" + name);
    return;
  }
  const zw::Array array = node.array();
  const auto dims = array.dims();
  std::cout << path << ' ' << array.dtype_name();
  for (std::size_t axis = 0; axis < dims.size(); axis++) std::cout << ' ' << dims[axis] << '=' << array.shape()[axis];
  std::cout << '\n';
}

int main(int argc, char **argv) try {
  if (argc != 2) {
    std::cerr << "usage: tree LOCATION\n";
    return 2;
  }
  list(zw::open(argv[1]), "");
} catch (const zw::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
