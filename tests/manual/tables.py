"""The manual's generated tables. To write them anew, run `python -m tests.manual.tables`."""

import re
from pathlib import Path

import tomlkit

from searchpool.cli.app import _command
from searchpool.config.schema import Config, DirectSettings, ServerSettings
from searchpool.models import FetchRequest, SearchRequest, format_cost, priced
from searchpool.providers import BUILT_IN
from searchpool.providers.base import Reader
from searchpool.providers.settings import KeyEntry, Settings

DOCS = Path(__file__).parents[2] / "docs"
GENERATED = re.compile(r"(?s)<!-- generated: (\w+) -->\n.*?<!-- end -->")


def regenerated(page):
    def block(match):
        return f"<!-- generated: {match[1]} -->\n{TABLES[match[1]]()}\n<!-- end -->"

    return GENERATED.sub(block, page.read_text("utf-8"))


def table(heads, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(heads) + " |", "|" + "---|" * len(heads), *lines])


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def fields(model, head="Setting", but=()):
    return table([head, "Default", "Meaning"], field_rows(model, but))


def field_rows(model, but, prefix=""):
    schema = model.model_json_schema()["properties"]
    for name, field in model.model_fields.items():
        if name not in but:
            meaning, values = field.description, choices(schema[name])
            if not all(re.search(rf"\b{value}\b", meaning) for value in values):
                meaning += f" It may be {code(values)}."
            yield f"`{prefix}{name}`", default(field), meaning


def choices(schema):
    own = schema.get("enum", [schema["const"]] if "const" in schema else [])
    return [*own, *(value for option in schema.get("anyOf", ()) for value in choices(option))]


def default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else f"`{tomlkit.item(value).as_string()}`"


def options():
    rows = [
        row
        for name, provider in BUILT_IN.items()
        for row in field_rows(provider.settings_type, Settings.model_fields, f"{name}.")
    ]
    return table(["Option", "Default", "Meaning"], rows)


def providers():
    heads = "Name", "Key variable", "Filters", "Longest query", "Reads pages", "Price"
    return table(heads, map(provider_row, BUILT_IN.values()))


def provider_row(kind):
    provider = kind(kind.settings_type(base_url="https://example.com"))
    can, price = provider.capabilities, provider.usual_price
    filters = {
        "domain": can.include_domains or can.site_operator,
        "time": can.time_ranges or can.start_date,
        "topic": can.topics,
        "country": can.country,
        "language": can.language,
    }
    cost = priced(price.credits, price.per_credit, provider.currency)
    return (
        f"`{provider.name}`",
        code(filter(None, [provider.key_variable])),
        ", ".join(name for name, has in filters.items() if has),
        str(can.query_chars or ""),
        "yes" if isinstance(provider, Reader) else "",
        "unknown" if cost is None else format_cost(cost),
    )


def commands():
    described = set()
    return "\n\n".join(section(*each, described) for each in leaves(_command(only_listed=())))


def leaves(group, *path):
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if hasattr(command, "commands"):
            yield from leaves(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def section(name, command, described):
    """A flag that an earlier command has, with the same meaning, is only named."""
    arguments = [each.metavar for each in command.params if each.param_type_name == "argument"]
    usage, rows, repeated = " ".join(["searchpool", name, *arguments]), [], []
    for flag in (each for each in command.params if each.param_type_name == "option"):
        names = *flag.opts, *flag.secondary_opts
        if (names, flag.help) in described:
            repeated.append(names[0])
        else:
            described.add((names, flag.help))
            rows.append((code([f"{', '.join(names)} {flag.metavar or ''}".strip()]), flag.help))
    text = f"`{usage}`: {' '.join(command.help.split())}"
    text += f" It takes {code(repeated)}, as above." if repeated else ""
    return "\n\n".join([f"## {name}", text, *([table(["Flag", "Meaning"], rows)] if rows else [])])


TABLES = {
    "commands": commands,
    "general": lambda: fields(Config, but=("providers", "server")),
    "provider": lambda: fields(Settings),
    "key": lambda: fields(KeyEntry),
    "direct": lambda: fields(DirectSettings),
    "server": lambda: fields(ServerSettings),
    "providers": providers,
    "options": options,
    "search": lambda: fields(SearchRequest, "Field"),
    "fetch": lambda: fields(FetchRequest, "Field"),
}

if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        page.write_text(regenerated(page), "utf-8", newline="\n")
