"""Commands that document Runsite itself: `docs`, `manual` and `completion`."""

from typing import cast

import click
lazy from click.shell_completion import shell_complete

from runsite.cli.output import print_result, print_status
lazy from runsite.lib.manual import load_pages, search_manual


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def print_completion_script(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    To enable it, add this to the shell's startup file: eval "$(runsite completion bash)"
    """
    shell_complete(context.find_root().command, {}, "runsite", "_RUNSITE_COMPLETE", f"{shell}_source")


@click.command("manual")
@click.pass_context
def print_manual(context: click.Context) -> None:
    """Print the help of every command, as Markdown."""
    print("# Commands\n\nThis page is the output of `runsite manual`. [The terminal](terminal.md) has examples.")
    _print_group_help(context.find_root())


def _print_group_help(group_context: click.Context) -> None:
    for name, command in cast(click.Group, group_context.command).commands.items():
        context = click.Context(command, group_context, name, terminal_width=110, help_option_names=[])
        if isinstance(command, click.Group):
            _print_group_help(context)
        else:
            print(f"\n## {context.command_path.partition(' ')[2]}\n\n```\n{context.get_help()}\n```")


@click.command("docs")
@click.argument("question", nargs=-1, required=True)
@click.option("--source", is_flag=True, help="Also print the full page that contains the section.")
def search_docs(question: tuple[str, ...], source: bool) -> None:
    """Print the section of the manual that best matches a question. It needs no server.

    Exit codes: 0 found; 1 nothing matches.
    """
    sections = search_manual(" ".join(question))
    if not sections:
        print_status("runsite: Nothing in the manual matches. Try other words.")
        raise SystemExit(1)
    best, *others = sections
    print_result(f"# {best.breadcrumb}\n\n{best.text}\n")
    if source:
        print_result(f"Source: docs/{best.page}, line {best.line}\n\n{load_pages()[best.page]}")
    elif others:
        print_result("See also:\n" + "\n".join(f"  {section.breadcrumb}" for section in others))
