"""Run a network in ONNX Runtime once for each line of input, and print the milliseconds.

Usage, under Python 3.14: python onnx_worker.py NETWORK.onnx THREADS
"""

import sys
import time

import numpy as np
import onnxruntime

onnxruntime.disable_telemetry_events()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads, options.inter_op_num_threads = int(sys.argv[2]), 1
# A spinning pool would steal time from whichever contestant runs next.
options.add_session_config_entry("session.force_spinning_stop", "1")
session = onnxruntime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
(images,) = session.get_inputs()
inputs = {images.name: np.random.default_rng(0).random(images.shape, np.float32)}
for _ in sys.stdin:
    start = time.perf_counter()
    session.run(None, inputs)
    print(1e3 * (time.perf_counter() - start), flush=True)
