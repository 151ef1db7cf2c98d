"""Embeddings: lists of numbers that stand for the meaning of a text, and how they are stored."""

import struct
from base64 import b64decode, b64encode
from collections.abc import Sequence
from math import fsum, hypot
from operator import mul

Vector = Sequence[float]


def unit(vector: Vector) -> Vector:
    """Returns the same direction, with a length of 1."""
    length = hypot(*vector)
    return [component / length for component in vector]


def _dot(vector: Vector, other: Vector) -> float:
    return fsum(map(mul, vector, other))


def similarity(vector: Vector, other: Vector) -> float:
    """Returns the cosine of two unit vectors; for a `centre`, the mean cosine to its members."""
    return round(_dot(vector, other), 3)


def centre(vectors: Sequence[Vector]) -> Vector:
    return [fsum(column) / len(vectors) for column in zip(*vectors, strict=True)]


def similarities_within(vectors: Sequence[Vector]) -> list[float]:
    """Returns each unit vector's mean cosine to the others, which a further one should get too."""
    if len(vectors) == 1:
        return [1.0]
    middle, count = centre(vectors), len(vectors)
    totals = (count * _dot(vector, middle) - _dot(vector, vector) for vector in vectors)
    return [round(total / (count - 1), 3) for total in totals]


def pack(vector: Vector) -> str:
    """Returns 16-bit floats in Base64. They keep a cosine right to three decimals."""
    return b64encode(struct.pack(f"<{len(vector)}e", *vector)).decode()


def unpack(text: str) -> Vector:
    data = b64decode(text)
    return struct.unpack_from(f"<{len(data) // 2}e", data)
