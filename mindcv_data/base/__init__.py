"""What every other package uses: errors, checks, options, names, threads, the host and its launcher."""
