"""YOLO networks with random weights, in ONNX Runtime and OpenVINO. For timing only."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

CACHE = Path("runs") / "peers"
ONNX_PYTHON = "python3.14"  # ONNX Runtime has no build for 3.15.

# No peer may report home. OpenVINO does on import, unless its telemetry package cannot be loaded.
sys.modules["openvino_telemetry"] = None
os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "ORT_DISABLE_TELEMETRY": "1"}


def export(name: str, width: int, height: int) -> Path:
    path = CACHE / f"{name}-{width}x{height}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        os.environ |= {"YOLO_CONFIG_DIR": str(CACHE.resolve()), "YOLO_VERBOSE": "0"}
        from ultralytics import YOLO

        exported = YOLO(f"{name}.yaml").export(format="onnx", imgsz=(height, width), simplify=False)
        Path(exported).replace(path)
    return path


@cache
def onnx_python() -> Path:
    """The interpreter of an environment with ONNX Runtime, which is made on first use."""
    folder = CACHE / "onnx-runtime"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        if not shutil.which(ONNX_PYTHON):
            sys.exit(f"ONNX Runtime needs {ONNX_PYTHON}; or leave it out with --only.")
        subprocess.run([ONNX_PYTHON, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "onnxruntime"], check=True)
    return python


def onnx_runtime(path: Path, threads: int) -> Callable[[np.ndarray], float]:
    """Each call makes the other process run the network once, and gives that process's timing."""
    command = [onnx_python(), "-I", Path(__file__).with_name("onnx_worker.py"), path, str(threads)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def milliseconds(frame: np.ndarray) -> float:
        worker.stdin.write(b"\n")
        return float(worker.stdout.readline())

    return milliseconds


def openvino(path: Path, threads: int) -> Callable[[np.ndarray], object]:
    """At the precision that OpenVINO picks for the CPU: bf16 where there is one."""
    import openvino as ov

    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # It would still ask for bf16, and fail.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = ov.Core().compile_model(path, "CPU", settings).create_infer_request()
    tensor = np.random.default_rng(0).random(tuple(request.get_input_tensor().shape), np.float32)
    return lambda frame: request.infer([tensor], share_inputs=True, share_outputs=True)
