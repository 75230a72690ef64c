"""The command line behind ``run.py``. Each command imports only what it needs."""

import argparse
import os
import signal
import subprocess
import sys

from tools.checks import STEPS, run_checks
from tools.errors import INTERRUPTED, BookError
from tools.project import Project

# Commands that belong to another program, which takes the arguments.
_HANDED_ON = {
    "lab": ["jupyterlab", "--ServerApp.root_dir=.", "--LabApp.default_url=/lab/tree/workspace"],
    "nbgrader": ["nbgrader"],
    "bench": ["benchmarks"],
}


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 0")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python run.py")
    commands = parser.add_subparsers(dest="command", required=True)

    book = commands.add_parser("book", description="Execute the chapters and build _build/html.")
    outputs = book.add_mutually_exclusive_group()
    outputs.add_argument("--seed", type=_seed, metavar="N", help="use this seed in every chapter")
    outputs.add_argument("--no-execute", action="store_true", help="use the committed outputs")
    book.add_argument(
        "--no-solutions", action="store_true", help="leave answers out of pages and downloads"
    )

    test = commands.add_parser("test", description="Check the code and the notebooks.")
    test.add_argument("steps", nargs="*", metavar="STEP", help=f"only these: {', '.join(STEPS)}")

    notebook = commands.add_parser("notebook", description="Execute one chapter.")
    notebook.add_argument("name", help="a chapter's name or number, such as 04-concentration or 4")
    notebook.add_argument(
        "-p",
        dest="parameters",
        nargs=2,
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="override a value in the chapter's parameters cell",
    )
    notebook.add_argument(
        "--refresh", action="store_true", help="store the outputs in notebooks/, not in _build"
    )

    course = commands.add_parser("course", description="Write the course pack to _build/course.")
    course.add_argument(
        "--chapters", nargs="+", default=[], metavar="NAME", help="only these, such as 1-4 13"
    )
    course.add_argument(
        "--no-solutions", action="store_true", help="no answers in the notebooks or the PDF"
    )
    course.add_argument("--no-pdf", action="store_true", help="skip the PDF, the slow part")
    return parser


def _run(project: Project, options: argparse.Namespace) -> None:
    if options.command == "book":
        from tools.site import build_book

        execute, solutions = not options.no_execute, not options.no_solutions
        build_book(project, seed=options.seed, execute=execute, solutions=solutions)
    elif options.command == "notebook":
        from tools.execute import run_notebook

        run_notebook(project, options.name, options.parameters, refresh=options.refresh)
    elif options.command == "course":
        from tools.course import write_course

        solutions, pdf = not options.no_solutions, not options.no_pdf
        write_course(project, options.chapters, solutions=solutions, pdf=pdf)
    else:
        run_checks(project, options.steps)


def _hand_on(project: Project, command: str, arguments: list[str]) -> int:
    program = [sys.executable, "-m", *_HANDED_ON[command], *arguments]
    if [command, *arguments[:1]] == ["nbgrader", "formgrader"]:
        # nbgrader's pages for marking by hand are served by JupyterLab, in the course's folder.
        program[2:4] = ["jupyterlab", "--LabApp.default_url=/formgrader/gradebook"]
    variables = os.environ | {"NTK_BOOK_OUTPUT": str(project.build)}
    folder = project.course / "homework" if command == "nbgrader" else project.root
    if not folder.is_dir():
        raise BookError("There is no homework yet; first run: python run.py course")
    if command == "lab":
        from tools.lab import update_workspace

        update_workspace(project)
    with subprocess.Popen(program, cwd=folder, env=variables) as child:
        # Ctrl-C is the child's to answer: JupyterLab asks before it stops.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()


def main(project: Project, arguments: list[str]) -> int:
    try:
        if arguments and arguments[0] in _HANDED_ON:
            return _hand_on(project, arguments[0], arguments[1:])
        if arguments[:1] == ["diff"]:
            from tools.diff import show_diff

            return show_diff(project, arguments[1:])
        _run(project, _parser().parse_args(arguments))
    except BookError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to carry on.", file=sys.stderr)
        return INTERRUPTED
    return 0


if __name__ == "__main__":
    sys.exit(main(Project(), sys.argv[1:]))
