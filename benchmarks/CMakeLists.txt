# See README.md.
cmake_minimum_required(VERSION 3.24)
set(CMAKE_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs to compile for")
project(benchmarks CXX CUDA)
set(CMAKE_BUILD_TYPE Release)

set(top "${CMAKE_CURRENT_SOURCE_DIR}/..")
find_program(GEMM_TUNER_COMMAND gemm-tuner HINTS "${top}/.venv/bin" REQUIRED)
execute_process(COMMAND ${GEMM_TUNER_COMMAND} --cmake-module
                OUTPUT_VARIABLE module OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${module}")

add_executable(dispatch_cost dispatch_cost.cpp)
target_include_directories(dispatch_cost PRIVATE ../examples)
gemm_tuner_add(dispatch_cost CONFIGS ../configs/llama3_8b.yaml OUT ../generated)

add_executable(decoder_chain decoder_chain.cu)
target_include_directories(decoder_chain PRIVATE ../examples)
gemm_tuner_add(decoder_chain CONFIGS configs/reference_suite.yaml configs/with_overlap.yaml)
