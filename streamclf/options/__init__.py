"""Every option, declared once: its name, default, validation and help.

Each group has its keywords beside it, as editors and type checkers see them. A test keeps the two
in step.
"""

from streamclf.options.columns import ColumnOptions
from streamclf.options.files import FileOptions
from streamclf.options.group import Group, Option, check_names
from streamclf.options.neighbors import NeighborOptions
from streamclf.options.output import OutputOptions
from streamclf.options.rows import RowOptions
from streamclf.options.running import RunOptions
from streamclf.options.softmax import SoftmaxOptions, TuneOptions
from streamclf.options.text import TextOptions

__all__ = [
    "STORED_GROUPS",
    "ColumnOptions",
    "FileOptions",
    "Group",
    "NeighborOptions",
    "Option",
    "OutputOptions",
    "RowOptions",
    "RunOptions",
    "SoftmaxOptions",
    "TextOptions",
    "TuneOptions",
    "check_names",
]

# What shapes a model, and is stored with it. Where and how a job runs is not.
STORED_GROUPS: tuple[type[Group], ...] = (TextOptions, RowOptions, SoftmaxOptions, NeighborOptions)
