"""A saved program in ONNX Runtime and in OpenVINO, converted and quantized as their manuals say."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime as ort
import openvino as ov
import torch
from onnxruntime import quantization
from real_workloads import batches_in

Model = Callable[..., torch.Tensor]


def in_floats(folder: Path) -> Path:
    path = folder / "float.onnx"
    if not path.exists():
        program = torch.export.load(folder / "float.pt2")
        torch.onnx.export(program, f=path, external_data=False, verbose=False)
    return path


def prepared_for_int8(folder: Path) -> Path:
    path = folder / "prepared.onnx"
    quantization.quant_pre_process(in_floats(folder), path, skip_symbolic_shape=True)
    return path


def in_dynamic_int8(folder: Path) -> Path:
    path = folder / "dynamic.onnx"
    if not path.exists():
        quantization.quantize_dynamic(prepared_for_int8(folder), path)
    return path


class Batches(quantization.CalibrationDataReader):
    def __init__(self, folder: Path) -> None:
        names = [port.name for port in ort.InferenceSession(in_floats(folder)).get_inputs()]
        self.feeds: Iterator[dict[str, np.ndarray]] = (
            {name: tensor.numpy() for name, tensor in zip(names, batch, strict=True)}
            for batch in batches_in(folder / "calibration")
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def in_static_int8(folder: Path) -> Path:
    """With unsigned activations, which are what VNNI multiplies."""
    path = folder / "static.onnx"
    if not path.exists():
        quantization.quantize_static(
            prepared_for_int8(folder),
            path,
            Batches(folder),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return path


def on_onnx_runtime(path: Path, threads: int) -> Model:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    # Its threads spin during a call as usual, but not on into the turn of the next program.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]

    def run(*batch: torch.Tensor) -> torch.Tensor:
        feed = {name: tensor.numpy() for name, tensor in zip(names, batch, strict=True)}
        return torch.from_numpy(session.run(None, feed)[0])

    return run


def on_openvino(path: Path, threads: int) -> Model:
    # Left to itself, it computes a float32 model in bfloat16 where the CPU has that.
    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = ov.Core().compile_model(path, "CPU", config).create_infer_request()
    return lambda *batch: torch.from_numpy(request.infer([x.numpy() for x in batch])[0])


def versions() -> str:
    return f"ONNX Runtime {ort.__version__}, OpenVINO {ov.__version__.split('-')[0]}"
