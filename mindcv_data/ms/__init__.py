"""The boundary with MindSpore, and the only package that imports it. This module does so only when it must."""

from ..loader.collation import Collation
from ..loader.options import LoaderOptions
from ..loader.runner import Batches, ThreadedBatches
from ..loader.supply import Supply
from ..sampling.selection import Selection
from ..transforms.program import compile_program, is_mindspore_op


def batches_of(selection: Selection, options: LoaderOptions, decode: bool = False) -> Batches:
    """On our threads, unless an operation needs MindSpore's engine or its processes."""
    program = compile_program(options.transform, options.separate and options.is_training, decode)
    collation, supply = Collation.of_source(options, program, selection.source), Supply(selection, options, program)
    native = any(is_mindspore_op(op) for chain in program.chains for op in chain.ops)
    if native or (options.python_multiprocessing and not program.all_ours):
        from .mapping import MappedBatches

        return MappedBatches(supply, program, collation)
    return ThreadedBatches(supply, program, collation)
