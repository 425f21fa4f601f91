"""The command line: parse, call, print. A command imports heavy libraries itself, so that --help is quick."""

import io
import sys

from typer import Exit, Option, Typer

import mitostroma
from mitostroma.cli.models import evaluate, import_labels, list_models, train
from mitostroma.cli.results import remove, study, view
from mitostroma.cli.slides import SOME_INPUT_FAILED, WRONG_CALL, analyze, inspect
from mitostroma.errors import MitostromaError, ModelError, UsageError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mitostroma {mitostroma.__version__}")
        raise Exit


def _program(
    version: bool = Option(
        False, "--version", callback=_print_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Tumor-stroma ratio and Nottingham mitotic score from breast H&E slides. For research use."""


def main() -> None:
    app = Typer(
        callback=_program,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for command in (analyze, inspect, view, study, remove, train, evaluate):
        app.command()(command)
    app.command("import")(import_labels)
    app.command("models")(list_models)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="mitostroma")
    except (MitostromaError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(WRONG_CALL if isinstance(error, UsageError | ModelError) else SOME_INPUT_FAILED)
