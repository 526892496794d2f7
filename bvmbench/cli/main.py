"""The commands. Each imports the library when it runs, so that `--help` does not load Numba."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Callable
from typing import Any, Protocol

import click

import bvmbench as bb

from ..core.allocator import configure_malloc
from ..core.errors import InputError
from ..core.escaping import escape_lines
from .options import add_option, add_options, create_completer

_POSITIONAL_NAMES = ("model", "claim", "data", "directory")  # shown in errors without dashes
_SIGINT_EXIT_CODE = 130


class _Printable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _import_function(name: str) -> Callable[..., Any]:
    """Import `bvmbench.name` with garbage collection off: imported objects are never freed."""
    gc.disable()
    try:
        return getattr(bb, name)
    finally:
        gc.freeze()
        gc.enable()


def _print_result(result: _Printable, as_json: bool) -> None:
    from ..results.serialization import iter_json_chunks

    for chunk in iter_json_chunks(result.to_dict()) if as_json else [escape_lines(f"{result!r}\n")]:
        click.echo(chunk, nl=False)


def _format_option(keyword: str) -> str:
    return keyword if keyword in _POSITIONAL_NAMES else f"--{keyword.replace('_', '-')}"


def _print_error(message: str) -> None:
    """Print `message`, with the Python keywords in its advice spelled as command-line flags."""
    pattern = r"\b(use|without) (overwrite|drop_missing)\b"
    message = re.sub(pattern, lambda match: f"{match[1]} {_format_option(match[2])}", message)
    click.echo(f"bvmbench: {message}", err=True)


class _CommandGroup(click.Group):
    """Reports an InputError or Ctrl-C as a message and an exit code, without a traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except InputError as error:
            _print_error(error.describe(_format_option(error.option)))
            context.exit(2)
        except KeyboardInterrupt as error:
            _print_error("; ".join(["interrupted", *error.args]))
            context.exit(_SIGINT_EXIT_CODE)


@click.group(
    cls=_CommandGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(bb.__version__, prog_name="bvmbench")
def main() -> None:
    """Measure how fast Bayesian posteriors reach their limits.

    Start with: bvmbench rates exponential --out runs/first
    """


@main.command()
@click.argument("model", shell_complete=create_completer("models"))
@add_option("n", "SIZES", "100,1000, LOW:HIGH[:COUNT], or '2*p**2'.  [default: by model]")
@add_options("replicates metric+ approx+ marginal+ theta0+ prior+ radius+ level+ dim+ truth+")
@add_options("distribution+ interval tolerance seed match threads scheduler device")
@add_options("out keep-values overwrite json")
def rates(model: str, json: bool, **options: Any) -> None:
    """Measure metrics over sample sizes, and fit their rates.

    MODEL is a listed model, or FILE.py:NAME. Repeated values of --theta0, --prior, --radius,
    --level, --dim and --truth are crossed. With --out, the same command resumes or extends a run.
    """
    _print_result(_import_function("rates")(model, progress=True, **_drop_unset(options)), json)


@main.command()
@click.argument("model", shell_complete=create_completer("models"))
@click.argument("data", required=False, type=click.Path())
@add_options("column formula weights drop-missing")
@add_options("sheet separator decimal thousands missing+ encoding")
@add_option("n", "SIZE", "The number of observations, instead of DATA.")
@add_options("sum max prior theta0 metric+ approx+ marginal+ radius level interval distribution+")
@add_options("tolerance threads out overwrite json")
def compare(model: str, json: bool, **options: Any) -> None:
    """Compare one data set's posterior with its approximations.

    DATA is a CSV or .xlsx file. cushings.csv and gamma15.csv come with the package.
    The exit status is 1 if no value could be computed.
    """
    comparison = _import_function("compare")(model, progress=True, **_drop_unset(options))
    _print_result(comparison, json)
    if all(row["cause"] for row in comparison.rows):
        click.echo("Error: no value could be computed; the table gives each cause.", err=True)
        sys.exit(1)


@main.command()
@click.argument("directories", nargs=-1, required=True, metavar="DIRECTORY...", type=click.Path())
@add_option("out", "FILE", "A .pdf, .svg or .png file.", required=True)
@add_options("kind metric+ marginal+ match width panels label+ overwrite")
def plot(directories: tuple[str, ...], **options: Any) -> None:
    """Draw a figure from stored results."""
    bb.plot(directories, **_drop_unset(options))


@main.command()
@click.argument("directory", type=click.Path())
@add_option("out", "FILE", "A .html, .tex or .md file.  [default: standard output]")
@add_options("format overwrite")
def report(directory: str, **options: Any) -> None:
    """Write tables, or one HTML page, from stored results."""
    text = bb.report(directory, **_drop_unset(options))
    if options["out"] is None:
        click.echo(text.encode(), nl=False)  # UTF-8 in any locale, as with --out


@main.command()
@click.argument("directory", type=click.Path())
@add_option("n", "SIZE", "One of the study's sample sizes.", required=True)
@add_option("model", "FILE.py:NAME", "The study's user-defined model.")
@add_option("approx", "FILE.py:NAME", "A user-defined approximation.", is_repeatable=True)
@add_option("truth", "FILE.py:NAME", "A user-defined truth.", is_repeatable=True)
@add_options("index json")
def replay(directory: str, n: str, index: str | None, json: bool, **definitions: Any) -> None:
    """Draw and measure one replicate of a stored study again.

    Only the files named by --model, --approx and --truth are run.
    """
    _print_result(bb.replay(directory, n, index or 0, **definitions), json)


@main.command()
@click.argument("claims", nargs=-1, metavar="[CLAIM]...", shell_complete=create_completer("claims"))
@add_options("threads out overwrite json")
def reproduce(json: bool, **options: Any) -> None:
    """Check the claims of the theory; exit with 1 if one fails."""
    result = bb.reproduce(progress=True, **_drop_unset(options))
    _print_result(result, json)
    sys.exit(0 if result.holds else 1)


@main.command("list")
@add_options("json")
def list_names(json: bool) -> None:
    """List models, priors, truths, approximations, metrics and claims."""
    from .catalog import Catalog

    _print_result(Catalog(), json)


@main.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def print_completion_script(shell: str) -> None:
    """Print the script that completes commands and names in your shell."""
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "bvmbench", "_BVMBENCH_COMPLETE", f"{shell}_source")


def run() -> None:
    """The entry point: apply the process-wide settings that the library avoids, and call `main`."""
    atexit.register(gc.freeze)  # a final collection would take a tenth of a second
    configure_malloc()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # stderr has this handler already
    try:
        main(prog_name="bvmbench")
    except SystemExit as system_exit:
        if system_exit.code == _SIGINT_EXIT_CODE:  # the work is stored; do not join running kernels
            sys.stderr.flush()
            os._exit(_SIGINT_EXIT_CODE)
        raise
