"""The list of commands, and how errors become messages and exit statuses."""

import io
import sys
from typing import Annotated, NoReturn

import typer

import mitostroma
from mitostroma.cli import analyze, evaluate, importing, inspect, models, remove, study, train, view
from mitostroma.cli.status import SOME_INPUT_FAILED, WRONG_CALL
from mitostroma.errors import MitostromaError, ModelError, UsageError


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
    # Their modules import heavy libraries only inside their functions, which keeps --help quick.
    app.command()(analyze.analyze)
    app.command()(inspect.inspect)
    app.command()(view.view)
    app.command()(study.study)
    app.command()(remove.remove)
    app.command()(train.train)
    app.command()(evaluate.evaluate)
    app.command("import")(importing.import_labels)
    app.command()(models.models)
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
