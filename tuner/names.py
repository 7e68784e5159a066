"""Turns users' names into identifiers that are safe in C++, in Python and as file stems."""

import keyword
import re

_CPP_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const consteval constexpr constinit const_cast continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename typeof union unsigned using virtual void volatile
    wchar_t while xor xor_eq
"""
_MACROS = """
    BUFSIZ DEBUG EOF I INFINITY NAN NDEBUG NULL assert errno i386 linux offsetof stderr stdin
    stdout unix
"""
# What generated code declares, or refers to, in a config's namespace.
_OURS = "find gemm_tuned kernels linear_layers std tables targets workspace_bytes"
_RESERVED = frozenset(f"{_CPP_KEYWORDS} {_MACROS} {_OURS}".split())
# A namespace cannot share its name with a global function or type of C or CUDA.
_GLOBALS = """
    abs access alarm clock dim3 div erf exp float2 float4 free gamma half half2 index int2 int4
    link log log2 main max min pipe pow rand random read remove rename round select signal sleep
    sync system tan tanh time trunc wait write y0 y1
"""
_FILES = ("gemm_tuned", "results", "tuner")


def identifier(name: str) -> str:
    """`mlp.up` gives `mlp_up`, `class` gives `class_`, and `0.attn` gives `n0_attn`."""
    word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    if not word[:1].isalpha():
        word = f"n{word}"
    return f"{word}_" if word in _RESERVED else word


def module_name(name: str) -> str:
    """An identifier that can also name a global namespace and a Python module."""
    word = identifier(name)
    taken = keyword.iskeyword(word) or word in _GLOBALS.split() or word.lower() in _FILES
    return f"{word}_" if taken else word
