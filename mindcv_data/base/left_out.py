"""What was found among the data and is no part of it."""


class LeftOut:
    """Paths that are not samples, by reason. Of each kind, all are counted and the first thousand kept."""

    def __init__(self) -> None:
        self.counts: dict[str, int] = {}
        self.paths: dict[str, list[str]] = {}

    def add(self, reason: str, path: str) -> None:
        self.counts[reason] = self.counts.get(reason, 0) + 1
        if self.counts[reason] <= 1000:
            self.paths.setdefault(reason, []).append(path)

    @classmethod
    def of_all(cls, *parts: "LeftOut | None") -> "LeftOut":
        """Their reasons must differ."""
        whole = cls()
        for part in filter(None, parts):
            whole.counts |= part.counts
            whole.paths |= part.paths
        return whole
