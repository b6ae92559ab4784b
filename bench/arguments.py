"""Kinds of command-line argument that the benchmarks share."""


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def positive_list(text: str) -> list[int]:
    return list(dict.fromkeys(map(positive, text.split(","))))
