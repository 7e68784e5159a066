"""Turns users' names into identifiers that are safe in C++, in Python and as file stems."""

import keyword
import re
from bisect import bisect_left
from collections.abc import Container
from functools import lru_cache
from itertools import count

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
# The C library's macros in lower case, and its best known. A header undefines any other name with a
# capital while it declares it.
_MACROS = """
    BUFSIZ DEBUG EOF I INFINITY NAN NDEBUG NULL assert errno i386 linux math_errhandling offsetof
    sa_handler sa_sigaction sched_priority si_addr si_addr_lsb si_arch si_band si_call_addr si_fd
    si_int si_lower si_overrun si_pid si_pkey si_ptr si_status si_stime si_syscall si_timerid si_uid
    si_upper si_utime si_value sigev_notify_attributes sigev_notify_function st_atime st_ctime
    st_mtime stderr stdin stdout unix
"""
# What generated code declares, or refers to, in a config's namespace.
_OURS = "expert_layers find gemm_tuned kernels linear_layers std tables targets workspace_bytes"
_RESERVED = frozenset(f"{_CPP_KEYWORDS} {_MACROS} {_OURS}".split())
# A namespace cannot share its name with a global function or type of C or CUDA.
_GLOBALS = """
    FILE abort abs access acct acos alarm alloca asin atan atexit atof atoi basename brk bsearch
    calloc cbrt ceil chmod chown clock clone close cos cosh crypt ctime daemon dim3 div dup erf erfc
    exit exp exp2 fabs floor fma fmax fmin fmod fopen fork float2 float4 free gamma getc getenv half
    half2 hypot index int2 int4 isinf isnan j0 j1 kill labs link log log10 log2 main malloc max
    memcpy memset min nan nice norm open pause pipe pow printf putc puts qsort raise rand random
    read realloc remainder remove rename revoke rewind rint round rsqrt scanf select signal sin sinh
    sleep sqrt stat strlen sync syscall system tan tanh time timespec timezone tm trunc truncate
    uint ulong unlink ushort wait write y0 y1 yn
"""
# Ours, and modules that a program imports even with the generated folder first on its path.
_FILES = """
    abc ast collections copy cupy dataclasses dis enum functools gemm_tuned inspect io itertools
    json keyword math numpy operator os re results sys tokenize torch tuner types typing warnings
"""


@lru_cache(maxsize=1 << 16)
def identifier(name: str) -> str:
    """`mlp.up` gives `mlp_up`, `class` gives `class_`, and `0.attn` gives `n0_attn`."""
    word = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
    if not word[:1].isalpha():
        word = f"n{word}"
    return f"{word}_" if word in _RESERVED else word


def free_name(name: str, taken: Container[str], suffix: str = "") -> str:
    """Returns `name`, or `name_2` and so on, such that with `suffix` it is not yet taken.

    The numbers in use run from 1 with few gaps, so a free one is found by doubling.
    """

    def numbered(i: int) -> str:
        return name if i == 1 else f"{name}_{i}"

    def is_free(i: int) -> bool:
        return identifier(numbered(i) + suffix) not in taken

    high = next(2**power for power in count() if is_free(2**power))
    return numbered(bisect_left(range(high), True, lo=high // 2 + 1, key=is_free))


def module_name(name: str) -> str:
    """An identifier that can also name a global namespace and a Python module."""
    word = identifier(name)
    taken = keyword.iskeyword(word) or word in _GLOBALS.split() or word.lower() in _FILES.split()
    return f"{word}_" if taken or word.endswith("_t") else word
