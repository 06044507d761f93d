"""Values as people read them."""

import re

_UNSAFE_IN_TERMINAL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECRETS = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@|(?:(?<=http://)|(?<=https://))[^/\s]*@")
_QUERY = re.compile(r"(https?://[^?\s]*|://[^?\s]*(?=\?\S*=))\?(?:(?!::)\S)*")


def shown(text: str) -> str:
    """Without the passwords and queries of its URLs: fit for messages, models and results."""
    return _QUERY.sub(r"\1", _SECRETS.sub("", text))


def printable(text: str) -> str:
    """With control codes spelled out, in a way that is also valid inside a JSON string."""
    return _UNSAFE_IN_TERMINAL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def readable_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


# Messages name options as the command line does. These are the keywords that differ, and the
# words that follow a flag as its value.
_KEYWORDS = {
    "-k": "k",
    "-o": "output",
    "--class": "classes",
    "--from": "start_from",
    "--dry-run": "estimate()",
    "--no-label": "no_label=True",
    "--skip-bad-rows": "skip_bad_rows=True",
}
_CHOICES = (
    "all|none|point|comma|double|backslash|dictionary|manhattan|roc_auc|average_precision|tab|"
    "jsonl|json|csv|tsv|parquet|arrow|fasttext|libsvm|lines|folders|utf-[0-9a-z-]+"
)
_MENTION = re.compile(
    r"(?<!\w)'[^'\n]*'(?!\w)"  # users' own text is quoted, and stays as it is
    r"|`[^`\n]*`"  # as does another program's command
    r"|(?<![\w/.-])(--[a-z][a-z0-9-]*|-[ko])(?![\w/])"
    rf"(?: (?:({_CHOICES})\b|('.'|-?\d+(?:\.\d+)?(?![\w-]|\.\d| ?[kMGT]?B))))?"
)


def _as_keyword(match: re.Match[str]) -> str:
    flag, choice, literal = match.groups()
    if not flag:
        return match[0]
    name = _KEYWORDS.get(flag) or flag[2:].replace("-", "_")
    if name.startswith("no_") and flag not in _KEYWORDS:
        return f"{name[3:]}=False" + match[0].removeprefix(flag)
    if choice or literal:
        return f"{name}={literal or repr(choice)}"
    return name if "=" in name else f"`{name}`"


def in_keywords(message: str) -> str:
    """For a Python caller: `--format csv` becomes `format='csv'`."""
    return _MENTION.sub(_as_keyword, message)
