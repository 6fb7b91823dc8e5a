"""Worker processes, which make a loader's batches in shared memory and leave the trainer its GIL.

    trainer (team) -- fork server -+- dispatcher: cuts passes into tasks, opens blocks, collates
                                   +- workers: fill the tasks

The fork server is a new interpreter, since the trainer has threads and a device, and so must not be forked. It loads
the loader's `job`, and forks the rest, which are called a crew. If one dies, a new crew goes on at the same batch.
"""
