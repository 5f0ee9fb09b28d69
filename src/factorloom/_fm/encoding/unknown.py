from collections import Counter


class UnknownCounts(Counter[str]):
    pass
