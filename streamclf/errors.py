"""The errors that users see. Each message names the cause and, where there is one, the remedy."""


class StreamclfError(Exception):
    """Base of every error that streamclf raises on purpose."""


class OptionError(StreamclfError, ValueError):
    """An option is invalid, or contradicts another."""


class DataError(StreamclfError, ValueError):
    """The input cannot be read, or cannot be learned from."""


class ModelError(StreamclfError, ValueError):
    """A model file is missing, damaged or from a later release."""


class JobError(StreamclfError, RuntimeError):
    """The machine or cluster cannot run the job."""
