"""A metaclass that makes `isinstance` quick for our ops, types and attributes."""

from abc import ABCMeta


class Concrete(ABCMeta):
    """The metaclass of a class that has no virtual subclasses.

    xDSL's classes are abstract base classes, so each `isinstance` that fails runs Python code to
    look for a registered subclass. The analyses make hundreds of thousands of such tests.
    """

    __instancecheck__ = type.__instancecheck__  # pyright: ignore[reportAssignmentType]
    __subclasscheck__ = type.__subclasscheck__  # pyright: ignore[reportAssignmentType]
