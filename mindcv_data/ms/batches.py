"""Chooses what makes the batches of one of our datasets. It imports MindSpore only when it must."""

from ..batching.batches import Batches
from ..batching.collation import Collation
from ..batching.label_range import check_stored_labels
from ..batching.options import LoaderOptions
from ..batching.rank_samples import RankSamples
from ..batching.targets import TargetPlan
from ..batching.threaded import ThreadedBatches
from ..sampling.selection import Selection
from ..transforms.program import compile_program


def batches_of(selection: Selection, options: LoaderOptions, decode: bool = False) -> Batches:
    """On our threads, unless an operation needs MindSpore's engine or its processes and the targets allow that."""
    source = selection.source
    options = options.fitted_to(source)
    program = compile_program(options.transform, options.separate and options.is_training, decode)
    if not program.takes_whole_samples:
        check_stored_labels(selection, options)
    plan = TargetPlan(source, program, options)
    if selection.members is None and not program.takes_whole_samples:
        plan.check_room()
    needs_engine = program.has_mindspore_ops or (options.python_multiprocessing and not program.all_ours)
    has_plain_rows = not plan.goes_with_image and program.samples_a_row == 1 and not source.targets.are_annotations
    if needs_engine and has_plain_rows:
        from .mapping import MappedBatches

        collation = Collation.of_source(options, program, source, plan)
        return MappedBatches(RankSamples(selection, options, program), program, collation)
    return ThreadedBatches(RankSamples(selection, options, program), program, plan)
