"""Chooses what makes the batches of one of our datasets. It imports MindSpore only when it must."""

from ..batching.batches import Batches
from ..batching.collation import Collation
from ..batching.options import LoaderOptions
from ..batching.rank_samples import RankSamples
from ..batching.threaded import ThreadedBatches
from ..sampling.selection import Selection
from ..transforms.program import compile_program


def batches_of(selection: Selection, options: LoaderOptions, decode: bool = False) -> Batches:
    """On our threads, unless an operation needs MindSpore's engine or its processes."""
    program = compile_program(options.transform, options.separate and options.is_training, decode)
    collation = Collation.of_source(options, program, selection.source)
    rank_samples = RankSamples(selection, options, program)
    if program.has_mindspore_ops or (options.python_multiprocessing and not program.all_ours):
        from .mapping import MappedBatches

        return MappedBatches(rank_samples, program, collation)
    return ThreadedBatches(rank_samples, program, collation)
