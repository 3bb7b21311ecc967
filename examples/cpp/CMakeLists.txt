# A project of its own, built against an installed Pellucid:
#
#     cmake -S examples/cpp -B build/example -DCMAKE_PREFIX_PATH=<prefix>
#     cmake --build build/example
cmake_minimum_required(VERSION 3.25)
project(run_model LANGUAGES CXX)

find_package(pellucid 0.1 REQUIRED)

add_executable(run_model run_model.cpp)
target_link_libraries(run_model PRIVATE pellucid::pellucid)
