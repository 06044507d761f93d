"""The keywords that each public function and class takes."""

from streamclf.options.columns import ColumnKeywords
from streamclf.options.files import FileKeywords
from streamclf.options.neighbors import NeighborKeywords
from streamclf.options.rows import RowKeywords
from streamclf.options.running import RunKeywords
from streamclf.options.softmax import SoftmaxKeywords, TuneKeywords
from streamclf.options.text import TextKeywords


class ForRead(ColumnKeywords, FileKeywords, total=False):
    pass


class ForVectorizer(TextKeywords, RowKeywords, RunKeywords, total=False):
    pass


class ForSoftmax(ForVectorizer, SoftmaxKeywords, total=False):
    pass


class ForNeighbors(ForVectorizer, NeighborKeywords, total=False):
    pass


class ForTune(ForSoftmax, TuneKeywords, total=False):
    pass


class ForCrossval(ForSoftmax, NeighborKeywords, total=False):
    pass


class ForLoad(ForSoftmax, NeighborKeywords, total=False):
    pass
