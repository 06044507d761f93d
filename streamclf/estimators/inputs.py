"""Whatever users have, as a corpus."""

import copy
import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from streamclf.errors import OptionError
from streamclf.execution.dask_corpus import DaskCorpus
from streamclf.execution.runtime.executor import is_lazy
from streamclf.locations import Location, is_url
from streamclf.options import ColumnOptions, FileOptions, check_names
from streamclf.options.keywords import ForRead
from streamclf.options.values import Path
from streamclf.readers.batch import Corpus
from streamclf.readers.files import FileCorpus
from streamclf.readers.iterables import IterableCorpus, batch_source
from streamclf.readers.memory import MemoryCorpus
from streamclf.store.vectors import VectorCorpus, is_vector_folder


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _as_paths(data: Any) -> list[str] | None:
    given = [data] if _is_path(data) else data
    if not isinstance(given, list | tuple) or not all(map(_is_path, given)):
        return None
    return list(map(os.fspath, given))


def _read_classes(classes: Any, columns: ColumnOptions, files: FileOptions) -> Corpus:
    columns.refuse("names a column, and --class gives the labels without one", "label")
    if not isinstance(classes, Mapping):
        raise OptionError("--class must map each label to its data, such as {'good': 'wiki/'}.")
    paths, labels = [], []
    for label, data in classes.items():
        if not str(label).strip() or not (own := _as_paths(data)):
            raise OptionError(f"--class {str(label)!r} needs a label, and paths, globs or URLs.")
        paths += [Location(path, files.storage_options) for path in own]
        labels += [str(label)] * len(own)
    if not any(map(is_url, paths)):
        files.refuse("applies to URLs only", "storage_options")
    if any(map(is_vector_folder, paths)):
        raise OptionError("--class does not apply to vectorize's output, which has its labels.")
    return FileCorpus(paths, columns, files, labels)


def read(
    data: Any = None,
    *,
    classes: Mapping[Any, Path | Sequence[Path]] | None = None,
    **options: Unpack[ForRead],
) -> Corpus:
    """Describe a corpus without reading it yet.

    `data` is a path, glob, folder or URL, or a list of them; or any table or collection of records
    that an estimator takes. The options name its columns (`text`, `label`, `features`, `id`,
    `weight`) and say how to read files (`format`, `encoding`, `header` and others).

    In place of `data`, `classes` maps each label to the files whose rows all have it.
    """
    check_names("read", options, [ColumnOptions, FileOptions])
    columns, files = ColumnOptions.pick(options), FileOptions.pick(options)
    if (data is None) == (classes is None):
        raise OptionError("Give either the data or --class, which names the data of each label.")
    if classes is not None:
        return _read_classes(classes, columns, files)
    if (given := _as_paths(data)) is None:
        files.refuse("applies to files only")
        return as_corpus(data, columns=columns)
    paths = [Location(path, files.storage_options) for path in given]
    if not any(map(is_url, paths)):
        files.refuse("applies to URLs only", "storage_options")
    if not any(map(is_vector_folder, paths)):
        return FileCorpus(paths, columns, files)
    if len(paths) > 1:
        raise OptionError("The output of vectorize is read on its own, not beside other inputs.")
    files.replace(storage_options=None, given=files.given - {"storage_options"}).refuse(
        "does not apply to vectorize's output"
    )
    return VectorCorpus(paths[0], columns)


def as_corpus(
    data: Any,
    labels: Any = None,
    weights: Any = None,
    columns: ColumnOptions | None = None,
) -> Corpus:
    columns = columns or ColumnOptions()
    if is_lazy(data):
        return DaskCorpus(data, labels, weights, columns)
    if isinstance(data, Corpus):
        if labels is not None or weights is not None:
            raise OptionError(
                "A corpus has its own labels and weights; name their columns in read()."
            )
        return data
    if is_lazy(labels) or is_lazy(weights):
        raise OptionError("Labels and weights can be Dask collections only if the data is one.")
    if batch_source(data):
        return IterableCorpus(data, labels, weights, columns)
    return MemoryCorpus.of_part(data, labels, weights, columns, may_lack_columns=False)


def _is_pair(validation: Any) -> bool:
    """A list of two rows is not: its items would be texts, records or (text, label) pairs."""
    if isinstance(validation, list) and len(validation) == 2:
        return not isinstance(validation[0], str | tuple | Mapping)
    return isinstance(validation, tuple)


def as_corpora(data: Any, labels: Any, weights: Any, validation: Any) -> list[Corpus]:
    """The training data, and then any validation data: a corpus or an (X, y) pair."""
    corpora = [as_corpus(data, labels, weights)]
    if validation is not None:
        watched = as_corpus(*validation) if _is_pair(validation) else as_corpus(validation)
        if corpora[0].is_local and isinstance(watched, DaskCorpus):
            watched = copy.copy(watched)
            watched.is_local = True
        corpora.append(watched)
    return corpora
