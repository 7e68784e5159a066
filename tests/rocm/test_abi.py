"""Compiles all that the ctypes layer assumes against AMD's headers."""

import ctypes

import pytest

from tests import cpp
from tuner.backends.rocm import abi, driver

PRELUDE = """
#define ROCBLAS_BETA_FEATURES_API
#define ROCBLAS_NO_DEPRECATED_WARNINGS
#include <rocblas/rocblas.h>
#include <cstring>
#include <hipblaslt/hipblaslt-ext.hpp>
#include <iostream>
using namespace hipblaslt_ext;

// p for an address, and the bytes of an integer.
template <class T> std::string kind() {
  if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>) return "p";
  else return std::is_integral_v<T> || std::is_enum_v<T> ? std::to_string(sizeof(T)) : "?";
}
template <class R, class... P> std::string signature(R (*)(P...)) {
  return (kind<R>() + ... + kind<P>());
}
// The words of a vector, as bytes past its first element.
std::string vector_words() {
  std::vector<int> numbers;
  numbers.reserve(5), numbers.resize(2);
  char* words[sizeof numbers / 8];
  std::memcpy(words, static_cast<void*>(&numbers), sizeof words);
  std::string text;
  for (char* word : words) text += std::to_string(word - (char*)numbers.data()) + ",";
  return text;
}
"""


def kind(ctype):
    return "p" if ctype in (ctypes.c_void_p, ctypes.c_char_p) else str(ctypes.sizeof(ctype))


def assumptions():
    """Each C++ expression, with the value that Python takes it to have."""
    for name, value in (vars(abi) | vars(driver)).items():
        if isinstance(value, int):
            yield f"int({name})", value
    for struct in (
        abi.hipblasLtMatmulAlgo_t,
        abi.hipblasLtMatmulHeuristicResult_t,
        driver.hipDeviceProp_t,
    ):
        name = struct.__name__
        yield f"sizeof({name})", ctypes.sizeof(struct)
        yield f"alignof({name})", ctypes.alignment(struct)
        for field in (field for field, _ in struct._fields_ if not field.startswith("_")):
            yield f"offsetof({name}, {field})", getattr(struct, field).offset
            yield f"sizeof({name}::{field})", getattr(struct, field).size
    functions = abi.HIP_FUNCTIONS | abi.ROCBLAS_FUNCTIONS | abi.HIPBLASLT_FUNCTIONS
    for name, parameters in functions.items():
        returns = "p" if name in abi.RETURN_TEXT else "4"
        yield f"signature({name})", returns + "".join(map(kind, parameters))
    places = {"begin": 0, "end": 8, "capacity": 20}
    yield "vector_words()", "".join(f"{places[field]}," for field, _ in abi.Vector._fields_)
    # What `driver.py` calls by hand, and what `backends/device.py` takes CuPy's status to mean.
    yield "signature(hipGetDeviceCount)", "4p"
    yield "signature(hipGetDevicePropertiesR0600)", "4p4"
    yield "std::is_same_v<hipDeviceProp_t, hipDeviceProp_tR0600>", 1
    yield "signature(hipGetErrorString)", "p4"
    yield "sizeof(hipStreamCaptureStatus)", 4
    yield "int(hipErrorOutOfMemory)", 2


def test_every_constant_size_offset_and_signature(tmp_path, standin_rocm):
    assumed = {expression: str(value) for expression, value in assumptions()}
    lines = "".join(f"std::cout << ({expression}) << std::endl;\n" for expression in assumed)
    (tmp_path / "probe.cpp").write_text(f"{PRELUDE}\nint main() {{\n{lines}}}\n")
    libraries = cpp.hip_link_flags(standin_rocm)
    cpp.gxx(*cpp.hip_flags(), tmp_path / "probe.cpp", "-o", tmp_path / "probe", *libraries)
    assert len(assumed) > 100
    assert dict(zip(assumed, cpp.run(tmp_path / "probe").split(), strict=True)) == assumed


@pytest.mark.parametrize("name", abi._SYMBOLS)
def test_mangled_names_are_those_that_the_headers_give(standin_rocm, name):
    symbols = cpp.run("nm", "-D", "--defined-only", standin_rocm / driver.HIPBLASLT).split()
    assert [x for x in symbols if name in x] == [abi._SYMBOLS[name]]
