"""YOLO networks with random weights, in ONNX Runtime and OpenVINO. For timing only."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

CACHE = Path("runs") / "peers"


def export(name: str, width: int, height: int) -> Path:
    path = CACHE / f"{name}-{width}x{height}.onnx"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_VERBOSE": "0"}
        from ultralytics import YOLO

        exported = YOLO(f"{name}.yaml").export(format="onnx", imgsz=(height, width), simplify=False)
        Path(exported).replace(path)
    return path


def onnx_runtime(path: Path, threads: int) -> Callable[[np.ndarray], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # A spinning pool would steal time from whichever contestant runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda tensor: session.run(None, {"images": tensor})


def openvino(path: Path, threads: int) -> Callable[[np.ndarray], object]:
    """At the precision that OpenVINO picks for the CPU: bf16 where there is one."""
    import openvino as ov

    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY"}
    if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2":  # It would still ask for bf16, and fail.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = ov.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda tensor: request.infer([tensor], share_inputs=True, share_outputs=True)
