"""`searchpool doctor`."""

import typer

from searchpool.cli.terminal import AsJson, Styled, print_json, say

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def doctor(as_json: AsJson = False) -> None:
    """Check the files, keys and network, without spending a credit."""
    from searchpool.cli.checks import CHECKS, Finding
    from searchpool.config.home import Home
    from searchpool.errors import ConfigError
    from searchpool.messages import counted

    home, findings = Home.find(), list[tuple[str, Finding]]()
    unreadable = set[str]()
    for subject, check in CHECKS.items():
        try:
            found = list(check(home))
        except ConfigError as error:
            # Wrong settings stop every check that needs them, and are reported at the first.
            found = [] if error.message in unreadable else [Finding("problem", error.message)]
            unreadable.add(error.message)
        findings += [(subject, finding) for finding in found]
        if found and not as_json:
            say(Styled(subject.capitalize(), "bold"))
            for level, message in found:
                say(message, label=Styled(f"{level:9}", _COLOURS[level]), indent=2, wrap=True)

    levels = [finding.level for _, finding in findings]
    if as_json:
        checks = [{"subject": subject, **finding._asdict()} for subject, finding in findings]
        print_json({"ok": "problem" not in levels, "checks": checks})
    else:
        counts = (counted(levels.count(level), level) for level in ("problem", "warning"))
        say(f"\n{', '.join(counts)}.")
    if "problem" in levels:
        raise typer.Exit(2 if unreadable else 1)
