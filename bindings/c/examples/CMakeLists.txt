# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(zarrweave_examples C CXX)

find_package(zarrweave 0.1 REQUIRED)
set(ZARRWEAVE_TARGET zarrweave::zarrweave CACHE STRING "zarrweave::zarrweave or zarrweave::static")

add_executable(mean mean.c)
target_link_libraries(mean PRIVATE ${ZARRWEAVE_TARGET})

add_executable(tree tree.cpp)
target_compile_features(tree PRIVATE cxx_std_17)
target_link_libraries(tree PRIVATE ${ZARRWEAVE_TARGET})
