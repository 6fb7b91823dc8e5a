"""Which sample comes where, and its random numbers: pure functions of seed, epoch and position."""
