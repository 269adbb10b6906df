"""The machine: its cores, its ways, and how a timing describes it."""

import errno
import os
import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import msgspec
lazy from llvmlite.binding import get_host_cpu_features

from tsdetect.version import __version__

# LLVM's names, since these are the instructions that numba may compile the kernels to.
VECTOR_INSTRUCTIONS = (
    *("sse4.2", "avx", "avx2", "fma", "avxvnni", "avx512f", "avx512bw", "avx512vnni"),
    *("neon", "dotprod", "sve", "sve2"),
)
LIBRARIES = {"numpy": "numpy", "numba": "numba", "opencv": "cv2", "pyav": "av"}


class Machine(msgspec.Struct, frozen=True):
    cpu: str
    cores: int
    vector_instructions: list[str]
    system: str
    versions: dict[str, str]

    def __str__(self) -> str:
        vectors = " ".join(self.vector_instructions)
        return f"{self.cpu}, {self.cores} cores ({vectors}), {self.system}"


def usable_cores() -> int:
    return os.process_cpu_count() or 1


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write failed because its reader has left. Windows calls that EINVAL."""
    return error.errno in (errno.EPIPE, errno.EINVAL) and error.filename is None


def describe_machine() -> Machine:
    features = get_host_cpu_features()
    return Machine(
        cpu=_cpu_model(),
        cores=usable_cores(),
        vector_instructions=[name for name in VECTOR_INSTRUCTIONS if features.get(name)],
        system=f"{platform.system()} {platform.machine()}",
        versions={
            "tsdetect": __version__,
            "python": platform.python_version(),
            **{name: import_module(module).__version__ for name, module in LIBRARIES.items()},
        },
    )


def peak_memory_mb() -> float | None:
    """The most memory this process has held. Windows has no `resource` module to ask."""
    if sys.platform == "win32":
        return None
    if sys.platform == "linux":  # Its getrusage would count the parent's peak too.
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # In bytes on macOS.


def _cpu_model() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    if sys.platform == "linux":
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(("model name", "Model")):  # x86, Raspberry Pi
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
