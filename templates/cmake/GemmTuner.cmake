# gemm_tuner_add(<target> CONFIGS <file>... [OUT <folder>] [NO_KERNELS] [ROCM]
#                [TUNE_FLAGS <flag>...])
#
# Gives a target the configs' generated headers and kernels, and cuBLAS. The kernels are compiled
# for the cards that they were tuned on. Adds a `tune` target, which measures what this GPU's results
# lack with the very cuBLAS that the target links.
#
#   OUT           the folder of generated files and results, to commit; default: generated
#   NO_KERNELS    does not compile the generated kernels, so the CUDA language is not needed
#   ROCM          builds for AMD GPUs, with rocBLAS and hipBLASLt in the place of cuBLAS
#   TUNE_FLAGS    more options for `gemm-tuner tune`
#
# GEMM_TUNER_COMMAND names the command, where `gemm-tuner` is not on the PATH.
include_guard(GLOBAL)
cmake_policy(VERSION 3.20...4.0)

function(gemm_tuner_add target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_KERNELS;ROCM" "OUT" "CONFIGS;TUNE_FLAGS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_CONFIGS)
    message(FATAL_ERROR "usage: gemm_tuner_add(<target> CONFIGS <file>... [OUT <folder>] "
                        "[NO_KERNELS] [ROCM] [TUNE_FLAGS <flag>...])")
  endif()
  if(NOT arg_NO_KERNELS AND NOT arg_ROCM AND NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "gemm_tuner_add: the generated kernels need the CUDA language. "
                        "Add CUDA to project(), or pass NO_KERNELS.")
  endif()
  if(NOT GEMM_TUNER_COMMAND)
    find_program(GEMM_TUNER_COMMAND gemm-tuner REQUIRED)
  endif()
  if(arg_ROCM)
    foreach(package hip rocblas hipblaslt)
      find_package(${package} CONFIG REQUIRED HINTS "$ENV{ROCM_PATH}" PATHS /opt/rocm)
    endforeach()
    set(libraries roc::rocblas roc::hipblaslt hip::host)
  else()
    find_package(CUDAToolkit 12 REQUIRED)
    set(libraries CUDA::cublas CUDA::cublasLt)
    if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::cublasLt)
      message(FATAL_ERROR "gemm_tuner_add: the CUDA toolkit at ${CUDAToolkit_BIN_DIR} has no cuBLAS. "
                          "Install its development files, or set CUDAToolkit_ROOT.")
    endif()
  endif()
  list(GET libraries 0 blas)

  if(NOT DEFINED arg_OUT)
    set(arg_OUT generated)
  endif()
  cmake_path(ABSOLUTE_PATH arg_OUT NORMALIZE OUTPUT_VARIABLE out)
  set(configs "")
  foreach(config IN LISTS arg_CONFIGS)
    cmake_path(ABSOLUTE_PATH config NORMALIZE)
    list(APPEND configs "${config}")
  endforeach()
  _gemm_tuner_render("${configs}" "${out}" files)

  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${out}>")
  target_compile_features(${target} PUBLIC cxx_std_17)
  list(FILTER files INCLUDE REGEX "\\.cu$")
  if(arg_ROCM)
    # Under HIP these only define NAME::kernels as empty, so that the same program links.
    list(JOIN files "\"\n#include \"" includes)
    string(MD5 stem "${files}")
    set(source "${CMAKE_CURRENT_BINARY_DIR}/gemm_tuner_${stem}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"@includes@\"\n" @ONLY)
    target_sources(${target} PRIVATE "${source}")
  elseif(arg_NO_KERNELS)
    list(APPEND libraries CUDA::cudart)
  else()
    _gemm_tuner_add_kernels(${target} "${files}")
  endif()
  # target_link_libraries would clash with a call of the project's that has no keyword.
  foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
    set_property(TARGET ${target} APPEND PROPERTY ${property} ${libraries})
  endforeach()

  # One command for each call, in turn: two that shared the GPU would spoil each other's times.
  if(NOT TARGET gemm_tuner_tune)
    add_custom_target(gemm_tuner_tune)
    cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL _gemm_tuner_add_tune)
  endif()
  get_property(earlier GLOBAL PROPERTY _GEMM_TUNER_STEPS)
  list(LENGTH earlier index)
  add_custom_target(_gemm_tuner_${index}
    COMMAND ${GEMM_TUNER_COMMAND} tune ${configs} --out "${out}"
            --cublas "$<TARGET_FILE:${blas}>" ${arg_TUNE_FLAGS}
    COMMENT "Tuning the GEMMs of ${target}"
    USES_TERMINAL VERBATIM)
  if(earlier)
    add_dependencies(_gemm_tuner_${index} ${earlier})
  endif()
  add_dependencies(gemm_tuner_tune _gemm_tuner_${index})
  set_property(GLOBAL APPEND PROPERTY _GEMM_TUNER_STEPS _gemm_tuner_${index})
endfunction()

# A library of their own, since a device link would keep only the target's architectures.
function(_gemm_tuner_add_kernels target sources)
  string(MD5 stem "${sources}")
  set(kernels _gemm_tuner_${target}_${stem})
  add_library(${kernels} OBJECT ${sources})
  target_compile_features(${kernels} PRIVATE cuda_std_17)
  get_target_property(architectures ${target} CUDA_ARCHITECTURES)
  set_target_properties(${kernels} PROPERTIES
    CUDA_ARCHITECTURES "${architectures}" CUDA_SEPARABLE_COMPILATION OFF
    INTERPROCEDURAL_OPTIMIZATION OFF POSITION_INDEPENDENT_CODE ON)
  foreach(source IN LISTS sources)
    _gemm_tuner_add_architectures(${kernels} "${source}")
  endforeach()
  # With these objects, CMake links the runtime that CMAKE_CUDA_RUNTIME_LIBRARY names.
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${kernels}>)
endfunction()

# Kernels are compiled for the cards that they were tuned on, and defaults for every card that can
# run them, besides whatever the target asks for.
function(_gemm_tuner_add_architectures target source)
  file(STRINGS "${source}" line REGEX "^// Architectures: " LIMIT_COUNT 1)
  string(REGEX MATCHALL "[0-9]+a?" wanted "${line}")
  if(NOT wanted OR NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
    return()
  endif()
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE listed)
  string(REGEX MATCHALL "[0-9]+" known "${listed}")
  list(SORT known COMPARE NATURAL)
  list(GET known -1 newest)
  set(flags "")
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)  # a model has a hundred kernels or more
    list(APPEND flags --split-compile=0 --threads=0)
  endif()
  foreach(architecture IN LISTS wanted)
    string(REPLACE "a" "" number "${architecture}")
    if(number IN_LIST known)
      list(APPEND flags "-gencode=arch=compute_${architecture},code=sm_${architecture}")
      if(architecture STREQUAL "90a")
        list(APPEND flags -DGEMM_TUNED_WITH_SM_90A)
      elseif(architecture STREQUAL "80")  # the driver compiles the defaults for any later card
        list(APPEND flags -gencode=arch=compute_80,code=compute_80)
      endif()
    elseif(number GREATER newest)  # the driver compiles it for a card that this nvcc predates
      list(APPEND flags "-gencode=arch=compute_${newest},code=compute_${newest}")
    else()
      message(WARNING "gemm-tuner: this nvcc cannot compile ${source} for sm_${architecture}")
    endif()
  endforeach()
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${flags})
endfunction()

# The short name is ours only if the project has not taken it by its end.
function(_gemm_tuner_add_tune)
  if(NOT TARGET tune)
    add_custom_target(tune)
    add_dependencies(tune gemm_tuner_tune)
  endif()
endfunction()

# Renders while CMake configures, and has it configure again when an input changes. As outputs of
# the build, the committed files would be deleted by `clean`, and a config could not rename them.
function(_gemm_tuner_render configs out result)
  # What is not tuned takes the default, or else the `tune` target could never be reached.
  execute_process(
    COMMAND ${GEMM_TUNER_COMMAND} render ${configs} --out "${out}" --allow-untuned --list
    OUTPUT_VARIABLE files ERROR_VARIABLE said RESULT_VARIABLE status
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "gemm-tuner render failed (${status}): ${said}")
  elseif(said MATCHES "(^|\n)(note|warning):")
    message(NOTICE "gemm-tuner: ${said}")
  endif()
  string(REPLACE "\n" ";" files "${files}")
  string(REGEX REPLACE "([][*?])" "[\\1]" literal "${out}")
  file(GLOB_RECURSE results CONFIGURE_DEPENDS "${literal}/results/*.json")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${configs} ${results} ${files})
  set(${result} "${files}" PARENT_SCOPE)
endfunction()
