"""Spells options as a command that a shell can run."""

import shlex

import click

from streamclf.cli.flags import Flag, Values


def train_command(train: click.Command, values: Values) -> str:
    words = [
        "streamclf",
        "train",
        *(f"./{path}" if path[:1] == "-" else path for path in values["data"]),
    ]
    for flag in train.params:
        if not isinstance(flag, Flag) or (value := values.get(str(flag.name))) is None:
            continue
        if flag.is_flag:
            words.append(flag.opts[0] if value else flag.secondary_opts[0])
        else:
            words += [
                word
                for each in (value if flag.repeatable else [value])
                for word in (flag.opts[0], str(each))
            ]
    return shlex.join(words)
