"""What the processor can do, and the kinds of processor that a wheel holds machine code for."""

from typing import NamedTuple

import llvmlite.binding as llvm
import numba

_V2 = ("cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3")
_V3 = (*_V2, "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_V4 = (*_V3, "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl")
# The standard levels of x86-64, with LLVM's names for their features.
_LEVELS = {"x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}

ARCHITECTURE = llvm.get_process_triple().partition("-")[0]


class Processor(NamedTuple):
    """A target for the compiler, in LLVM's terms: ``Processor("znver3", "+avx2,-avx512f")``."""

    name: str
    switches: str

    @property
    def features(self) -> set[str]:
        """The features that its name implies or a switch turns on, less those turned off."""
        switches = self.switches.split(",")
        on, off = ({each[1:] for each in switches if each[:1] == sign} for sign in "+-")
        return (on | set(_LEVELS.get(self.name, ()))) - off


def _level(name: str) -> Processor:
    return Processor(name, ",".join(f"+{feature}" for feature in _LEVELS[name]))


# The fastest comes first. Every 64-bit ARM processor has the vector instructions that we use.
SHIPPED = (
    (_level("x86-64-v4"), _level("x86-64-v3"))
    if ARCHITECTURE == "x86_64"
    else (Processor("generic", ""),)
)


def _read_processor() -> Processor:
    settings = vars(numba.config)
    name, switches = settings["CPU_NAME"], settings["CPU_FEATURES"]
    if switches is None:
        try:
            switches = llvm.get_host_cpu_features().flatten()
        except RuntimeError:
            # LLVM can't tell on some systems, and Numba then asks for no features.
            switches = ""
        if not settings["ENABLE_AVX"]:
            switches = switches.replace("+avx", "-avx")
    return Processor(llvm.get_host_cpu_name() if name is None else name, switches)


# What Numba compiles for: this processor, unless Numba's variables name another.
CURRENT = _read_processor()
RUNNABLE = [kind for kind in SHIPPED if kind.features <= CURRENT.features]


def processor_has(feature: str) -> bool:
    """Whether kernels are compiled for a processor with a feature, by LLVM's name for it."""
    return feature in CURRENT.features
