# cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_COMPILER_LAUNCHER="stripmine;cc"
cmake_minimum_required(VERSION 3.13)
project(network C)
add_executable(network network.c)
