"""The ``whybox`` command. Only the modules that do the work import a heavy library, and only when run."""

from whybox.cli.commands import whybox


def main() -> None:
    """Run the command with the arguments of the process."""
    whybox(prog_name="whybox")
