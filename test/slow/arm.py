"""ExecuTorch's Arm back end: lowering for TOSA or an Ethos-U, and TOSA's reference model."""

import contextlib
import csv
import io
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
import tosa_reference_model
from executorch import exir
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.quantizer import EthosUQuantizer, get_symmetric_quantization_config
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

U55, U85 = "ethos-u55-128", "ethos-u85-256"
CONVERSIONS = ("quantize_per_tensor", "dequantize_per_tensor")


@dataclass
class Lowered:
    edge: exir.EdgeProgramManager
    # Vela's own estimates, for the last delegate.
    sram_bytes: float = 0
    cycles: float = 0

    def calls(self):
        graph = self.edge.exported_program().graph
        names = [node.target.__name__ for node in graph.nodes if node.op == "call_function"]
        return [name.split(".")[1] if "." in name else name for name in names]

    def delegates(self):
        return self.calls().count("executorch_call_delegate")

    def left(self):
        """The calls on the CPU, but for the conversions at the edge of a delegate."""
        others = ("getitem", "executorch_call_delegate", *CONVERSIONS)
        return [name for name in self.calls() if name not in others]

    def is_one_delegate(self):
        return self.delegates() == 1 and not self.left()

    def run(self, *args):
        """The results of a program that was lowered for TOSA."""
        with ReferenceModel():
            return self.edge.exported_program().module()(*args)


class ReferenceModel(torch.overrides.TorchFunctionMode):
    """Has TOSA's reference model run each delegate, where PyTorch would run its source."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not torch._higher_order_ops.executorch_call_delegate:
            return function(*args, **(kwargs or {}))
        delegate, *operands = args
        arrays = [operand.detach().contiguous().numpy() for operand in operands]
        results, status = tosa_reference_model.run(delegate.processed_bytes, arrays)
        assert status == tosa_reference_model.GraphStatus.TOSA_VALID
        types = [node.meta["val"] for node in delegate.original_module.graph.output_node().args[0]]
        return [
            torch.from_numpy(result).to(like.dtype).reshape(like.shape)
            for result, like in zip(results, types, strict=True)
        ]


def lower_with(partitioner, path):
    return exir.to_edge_transform_and_lower(torch.export.load(path), partitioner=[partitioner])


def for_tosa(path):
    return Lowered(lower_with(TOSAPartitioner(TosaCompileSpec("TOSA-1.0+INT+int16")), path))


def for_ethos(path, chip=U55, *flags):
    """`flags` are for Vela."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        spec = EthosUCompileSpec(chip, extra_flags=list(flags))
        spec.dump_intermediate_artifacts_to(folder)
        lowered = Lowered(lower_with(EthosUPartitioner(spec), path))
        for summary in Path(folder).rglob("*summary*.csv"):
            (row,) = csv.DictReader(summary.read_text().splitlines())
            lowered.sram_bytes = 1024 * float(row["sram_memory_used"])
            lowered.cycles = float(row["cycles_total"])
    return lowered


def last_scale(path):
    """That of the program's result."""
    nodes = torch.export.load(path).graph.nodes
    return [node for node in nodes if "dequantize_per_tensor" in str(node.target)][-1].args[1]


def by_arms_quantizer(source, batches, to="pt2e.pt2"):
    """As ExecuTorch documents it, with a scale for each channel of a weight."""
    quantizer = EthosUQuantizer(EthosUCompileSpec(U55))
    quantizer.set_global(get_symmetric_quantization_config(is_per_channel=True))
    observed = prepare_pt2e(torch.export.load(source).module(check_guards=False), quantizer)
    with torch.no_grad():
        for batch in batches:
            observed(*batch)
    torch.export.save(torch.export.export(convert_pt2e(observed), batch), to)
    return to
