"""The exceptions. Their messages are those of the command line and of the C++ library."""


class Error(RuntimeError):
    """The input or the machine cannot serve. The message gives the place, the cause and what would work."""

    __module__ = "pantile"


class InternalError(Error):
    """A fault in pantile."""

    __module__ = "pantile"
