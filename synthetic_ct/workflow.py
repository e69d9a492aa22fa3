"""Guard ``python -m monai.bundle run`` against the mistakes that MONAI lets through.

A config is told neither its own path nor the command that runs it, so this module reads both from the
call stack. No other module depends on MONAI's internals.
"""

import ast
import copy
import difflib
import inspect
import pydoc
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import TracebackType
from typing import Any, TypeVar

from monai.bundle import ConfigComponent, ConfigExpression, ConfigParser, ConfigWorkflow, scripts
from monai.utils import ensure_tuple

from custom_transforms.base import steps_of
from synthetic_ct.errors import InputError, causes, one_line, users_fault
from synthetic_ct.process import keep_freed_memory, never_collect_imports, quieten_libraries

T = TypeVar("T")

_PATH_SETTINGS = ("cache_dir", "bundle_root", "dataset_dir", "output_dir", "checkpoint", "pretrained")
_TEXT_SETTINGS = (
    "patient_id",
    "patient_name",
    "series",
    "ct_series",
    "structure",
    "station_name",
    "device_serial_number",
    "model_name",
    "manufacturer",
)
_ALWAYS_ALLOWED = {
    "_meta_",
    "bundle_root",
    "imports",
    "code",
    "initialize",
    "run",
    "finalize",
    "workflow_type",
}
_REFERENCE = re.compile(r"[@%](\w+(?:(?:#|::)\w+)*)")
_OUR_TARGET = re.compile(r"'_target_': '((?:synthetic_ct|custom_networks|custom_transforms)\.[\w.]+)'")
_RESOLVED_REFERENCE = re.compile(r"__local_refs\['([^']+)'\]")


def bundle_root() -> str:
    """The folder above the running config's own, or the current one if no workflow is running."""
    workflow = _running(ConfigWorkflow)
    return str(workflow.config_root_path.resolve().parent) if workflow else "."


def settings() -> dict[str, Any]:
    """The running config's entries as they were written, with its overlays and overrides in place."""
    parser = _running(ConfigParser)
    return copy.deepcopy(parser.get()) if parser else {}


def resolve(id_: str, **overrides: Any) -> None:
    """Run an entry of the running config. With ``overrides``, all that it needs is built afresh."""
    parser = _running(ConfigParser)
    assert parser
    if overrides:
        parser = ConfigParser(settings() | overrides)
    parser.get_parsed_content(id_)


def declaration(built: object) -> tuple[str | None, dict[str, Any]] | None:
    """How the running config made an object: by a ``_target_`` with these arguments, or by an expression.

    An expression is given as its text, with the entries that it refers to as its arguments.
    """
    if (parser := _running(ConfigParser)) is None:
        return None
    items, contents = parser.ref_resolver.items, parser.ref_resolver.resolved_content
    for id_, content in contents.items():
        if isinstance(item := items[id_], ConfigComponent) and content is built:
            return None, item.resolve_args()
        if isinstance(item, ConfigExpression) and any(each is built for each in steps_of(content)):
            text = item.get_config()[1:]
            arguments = {name: contents[name] for name in _RESOLVED_REFERENCE.findall(text)}
            return _RESOLVED_REFERENCE.sub(r"\1", text), arguments
    return None


def literal(text: str) -> str:
    """Text in the form in which a config takes it as text, whatever it starts with.

    >>> ConfigParser({"name": literal("$1 @ #2")}).get_parsed_content("name")
    '$1 @ #2'
    """
    is_plain = not text.startswith(tuple("$@%"))
    return text if is_plain else "$'" + "".join(f"\\U{ord(letter):08x}" for letter in text) + "'"


def typed_setting(name: str, text: str) -> Any:
    """A setting as it was typed after one of our own commands. Names and paths stay as they are.

    >>> typed_setting("patch_size", "[128, 96]"), typed_setting("patient_id", "1.10")
    ([128, 96], '1.10')
    """
    if name not in _PATH_SETTINGS + _TEXT_SETTINGS:
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(text)
    return literal(text)


def check_command() -> None:
    """Refuse a command of which any part would be ignored or misread."""
    workflow, command = _running(ConfigWorkflow), _running_command()
    if workflow is None or command is None:
        return
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__":
        sys.excepthook = _print_cause
        never_collect_imports()
        keep_freed_memory()
        quieten_libraries()
        _check_text_survived(sys.argv, command["override"])
    _check_ids(workflow)
    files = [str(file) for file in ensure_tuple(command["config_file"])] if command["config_file"] else []
    steps = [workflow.init_id, workflow.run_id, workflow.final_id]
    check_settings(workflow.parser, files, command["override"], steps)


def check_outside(bundle_root: str, **folders: str | None) -> None:
    """Refuse to write into a packaged bundle, whose folder is what gets shared."""
    root = Path(bundle_root).resolve()
    for name, folder in folders.items():
        if folder and Path(folder).expanduser().resolve().is_relative_to(root):
            raise InputError(
                f"{name} {folder} is inside the bundle, where patients' data could be shared with it; "
                f"choose a folder outside {root}"
            )


def read_config(file: str | Path) -> dict[str, Any]:
    """A config, unless it names a component of ours that there is not."""
    config = ConfigParser.load_config_file(file)
    for target in _OUR_TARGET.findall(repr(config)):
        if pydoc.locate(target) is None:
            raise InputError(
                f"{file} names {target}, which this release does not have; if the file is from an earlier "
                "one, see Upgrading in the changelog"
            )
    return config


def check_settings(
    parser: ConfigParser,
    files: Sequence[str],
    overrides: Mapping[str, Any],
    steps: Sequence[str] = ("initialize", "run", "finalize"),
) -> None:
    """Refuse an overlay's entry, or an override, that the ``steps`` of the config would not use."""
    configs = [read_config(file) for file in files]
    if any("run" in config for config in configs[1:]):
        raise InputError(f"{files[0]} would be overridden: give one main config first, then its overlays")

    used = _ids_used(parser, [*steps, "one_fold"])
    declared = {key: value for config in configs for key, value in config.items()}
    for file, overlay in zip(files[1:], configs[1:], strict=True):
        # A later overlay may replace a component, and so retire some of an earlier one's settings.
        may_retire = overlay is not configs[-1] and any(key in used for key in overlay)
        for key in overlay:
            if not (may_retire and key in configs[0]):
                _check_used(key, f"{key} in {file}", used, configs[0])
    for key, value in overrides.items():
        _check_used(key, f"--{key}", used, declared)
        _check_kind(key, value, declared.get(key))


def _running(kind: type[T]) -> T | None:
    selves = (frame.f_locals.get("self") for frame in _frames())
    return next((found for found in selves if isinstance(found, kind)), None)


def _running_command() -> Mapping[str, Any] | None:
    return next((frame.f_locals for frame in _frames() if frame.f_code is scripts.run.__code__), None)


def _frames() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        yield frame


def _check_ids(workflow: ConfigWorkflow) -> None:
    """A word with no ``--name`` before it lands in one of these ids."""
    for word in (workflow.run_id, workflow.init_id, workflow.final_id):
        if str(word).lower().endswith((".yaml", ".yml", ".json")):
            raise InputError(
                f"the overlay {word} would be ignored; give the configs as one list: "
                f"--config_file \"['main.yaml','{word}']\""
            )
        if word != "finalize" and word not in workflow.parser:
            raise InputError(f"{word!r} is neither a setting's value nor a step of this config")


def _check_text_survived(argv: Sequence[str], override: Mapping[str, Any]) -> None:
    """MONAI reads each value as Python where it can, which turns the folder 2024_01 into 202401."""
    words = [part for word in argv for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for flag, typed in pairwise(words):
        name = flag.lstrip("-").replace("-", "_")
        if flag.startswith("-") and name in _TEXT_SETTINGS and name in override:
            value = override[name]
            if typed not in (str(value), f"'{value}'", f'"{value}"'):
                raise InputError(f"{flag} would be misread; put it in two sets of quotes: \"'like this'\"")
        if flag.startswith("-") and name in _PATH_SETTINGS and name in override:
            value = override[name]
            is_list = name == "checkpoint" and typed.startswith("[")
            if not is_list and (
                typed not in (value, f"'{value}'", f'"{value}"') or typed.startswith(tuple("@%"))
            ):
                raise InputError(f"{flag} {typed} would be misread as {value!r}; write it as ./{typed}")


def _ids_used(parser: ConfigParser, roots: Sequence[str]) -> set[str]:
    used, waiting = set(), list(roots)
    while waiting:
        if (id_ := waiting.pop().replace("#", "::")) not in used and id_ in parser:
            used.add(id_)
            waiting += _REFERENCE.findall(repr(parser[id_]))
    return used


def _check_used(key: str, label: str, used: set[str], declared: Mapping[str, Any]) -> None:
    id_ = key.lstrip("+").replace("#", "::")
    nested = (f"{id_}::".startswith(f"{other}::") or other.startswith(f"{id_}::") for other in used)
    if id_.split("::")[0] in _ALWAYS_ALLOWED or any(nested):
        return
    if key in declared:
        raise InputError(f"{label} would be ignored: nothing in this combination of configs uses it")
    nearest = difflib.get_close_matches(key, [name for name in declared if name in used], n=1)
    raise InputError(
        f"{label} is not a setting of this config" + (f"; did you mean {nearest[0]}?" if nearest else "")
    )


def _check_kind(key: str, value: Any, default: Any) -> None:
    if value is None and default is not None:
        raise InputError(f"--{key} None would be ignored; set it to null in an overlay instead")
    is_computed = isinstance(value, str) and value.startswith(tuple("@$%"))
    if isinstance(default, bool) and value not in (True, False) and not is_computed:
        raise InputError(f"--{key} must be True or False, not {value!r}")


def _print_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    """Print what the user can act on, in place of the hundred lines that MONAI wraps round it."""
    if (cause := users_fault(error)) is None:
        sys.__excepthook__(kind, error, traceback)
    print(f"error: {one_line(cause or list(causes(error))[-1])}", file=sys.stderr)
