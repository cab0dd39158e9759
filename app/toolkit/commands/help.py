"""`--help` as plain text, with whole sentences and no Python types."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup, TyperOption


class Command(TyperCommand):
    """A command whose help is in words. Typer would add {PATH}, <list[Path]> and [0<=x<=65535]."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.replace("{", "").replace("}", "") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        parameters = self.get_params(ctx)
        arguments = [(each.metavar, each.help) for each in parameters if isinstance(each, TyperArgument)]
        options = [_row(each) for each in parameters if isinstance(each, TyperOption)]
        for heading, rows in ("Arguments", arguments), ("Options", options):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _row(option: TyperOption) -> tuple[str, str]:
    """An option's names, and its help with its default."""
    names, text = " / ".join([*option.opts, *option.secondary_opts]), option.help or ""
    if option.is_flag:
        return names, f"{text} On by default." if option.default else text
    if option.required:
        text += " Required."
    elif option.default is not None:
        text += f" Default: {option.default}."
    return f"{names} {option.metavar or 'TEXT'}", text


class Group(TyperGroup):
    """A list of commands, each with its whole first sentence. Typer would cut it to one line."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.get_short_help_str(200)) for name, each in self.commands.items()])
