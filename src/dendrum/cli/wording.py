"""The library's notices and errors in the command line's words, with flags for their options."""

import shlex

from dendrum.schema.notices import InputError, Notice, Option

# The flags whose names are not those of their options.
_FLAGS = {"n_estimators": "trees", "sample_weight": "weights", "pos_label": "positive"}


def flag(option: Option) -> str:
    """An option as it is typed, such as ``--skip 2``."""
    name, value = option.name, option.value
    if name == "kinds" and value:
        ((value, name),) = value.items()
        name = "drop" if name == "ignored" else name
    name = _FLAGS.get(name, name).replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    values = value if isinstance(value, list | tuple) else [value]
    return " ".join(f"--{name} {_shell_word(item)}" for item in values)


def word(message: Notice | BaseException | str) -> str:
    """The text of a notice or an error."""
    notice = message.notice if isinstance(message, InputError) else message
    return notice.worded(flag) if isinstance(notice, Notice) else str(message)


def _shell_word(value: object) -> str:
    return shlex.quote(str(value)) if str(value).isprintable() else repr(value)
