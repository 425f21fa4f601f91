"""The list of commands, and how errors become messages and exit statuses."""

import io
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

import mitostroma
from mitostroma.cli.status import SOME_INPUT_FAILED, WRONG_CALL
from mitostroma.errors import MitostromaError, ModelError, UsageError

# Name: module in this package, function. Those modules import heavy libraries only inside
# their functions, which keeps --help quick.
COMMANDS: dict[str, tuple[str, str]] = {
    "analyze": ("analyze", "analyze"),
    "inspect": ("inspect", "inspect"),
    "view": ("view", "view"),
    "study": ("study", "study"),
    "remove": ("remove", "remove"),
    "train": ("train", "train"),
    "evaluate": ("evaluate", "evaluate"),
    "import": ("importing", "import_labels"),
    "models": ("models", "models"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mitostroma {mitostroma.__version__}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Tumor-stroma ratio and Nottingham mitotic score from breast H&E slides. For research use."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_program)
    for name, (module, function) in COMMANDS.items():
        app.command(name)(getattr(import_module(f"mitostroma.cli.{module}"), function))
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app()(prog_name="mitostroma")
    except (UsageError, ModelError) as error:
        _fail(error, WRONG_CALL)
    except (MitostromaError, OSError) as error:
        _fail(error, SOME_INPUT_FAILED)


def _fail(error: Exception, status: int) -> NoReturn:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(status)
