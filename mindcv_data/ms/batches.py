"""Chooses what makes the batches of one of our datasets. It imports MindSpore only when it must."""

from ..batching.batches import Batches
from ..batching.collation import Collation
from ..batching.label_range import check_stored_labels
from ..batching.making import BatchMaker
from ..batching.options import LoaderOptions
from ..batching.own_batches import OwnBatches
from ..batching.rank_samples import RankSamples
from ..batching.targets import TargetPlan
from ..sampling.selection import Selection
from ..transforms.program import compile_program


def batches_of(selection: Selection, options: LoaderOptions, decode: bool = False) -> Batches:
    """Our own workers do, unless an operation needs MindSpore's engine and the targets allow that."""
    source = selection.source
    options = options.fitted_to(source)
    program = compile_program(options.transform, options.separate and options.is_training, decode)
    if not program.takes_whole_samples:
        check_stored_labels(selection, options)
    plan = TargetPlan(source, program, options)
    if selection.members is None and not program.takes_whole_samples:
        plan.check_room()
    has_plain_rows = not plan.goes_with_image and program.samples_a_row == 1 and not source.targets.are_annotations
    if program.has_mindspore_ops and has_plain_rows and not program.has_stages:
        from .mapping import MappedBatches

        collation = Collation.of_source(options, program, source, plan)
        return MappedBatches(RankSamples(selection, options, program), program, collation)
    return OwnBatches(BatchMaker(RankSamples(selection, options, program), program, plan))
