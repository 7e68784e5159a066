# See README.md. MODEL is any config of packed bf16 linear layers in the `out_in` layout, with no
# bias or activation. LIBRARY_ONLY leaves the generated kernels out, and so compiles with g++ alone.
cmake_minimum_required(VERSION 3.24)
project(examples CXX)

set(MODEL llama3_8b CACHE STRING "A config in ../configs")
set(PACKED "" CACHE PATH "A folder from `gemm-tuner pack`, to build decoder_layer for")
option(LIBRARY_ONLY "Leave out the generated kernels")
set(CMAKE_BUILD_TYPE Release)
if(LIBRARY_ONLY)
  add_compile_definitions(LIBRARY_ONLY)
  set(kernels NO_KERNELS)
else()
  set(CMAKE_CUDA_ARCHITECTURES native CACHE STRING "The GPUs to compile for")
  enable_language(CUDA)
endif()

set(top "${CMAKE_CURRENT_SOURCE_DIR}/..")
find_program(GEMM_TUNER_COMMAND gemm-tuner HINTS "${top}/.venv/bin" REQUIRED)
execute_process(COMMAND ${GEMM_TUNER_COMMAND} --cmake-module
                OUTPUT_VARIABLE module OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
include("${module}")

if(PACKED)
  add_executable(decoder_layer decoder_layer.cpp)
  gemm_tuner_add(decoder_layer CONFIGS "${PACKED}/model.yaml" OUT "${PACKED}/generated")
else()
  add_executable(transformer_layer transformer_layer.cpp)
  target_compile_definitions(transformer_layer PRIVATE MODEL=${MODEL})
  gemm_tuner_add(transformer_layer CONFIGS ../configs/${MODEL}.yaml OUT ../generated ${kernels})
endif()

# The tables alone need nothing of CUDA.
add_executable(read_table read_table.cpp)
target_include_directories(read_table PRIVATE ../generated)
target_compile_features(read_table PRIVATE cxx_std_17)
