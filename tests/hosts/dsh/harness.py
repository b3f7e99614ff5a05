"""The real DeepSeek Harness in a home of its own, with every address that it knows on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import tests.support.anthropic_model  # noqa: F401
from tests.support.model import FINAL_WORDS, ScriptedModel, call
from tests.support.programs import NOBODY_LISTENS, missing

CURRENT, OLDER = "0.2.1rc2", "0.1.5rc1"
PATIENCE = 240
TOOLS = Path(__file__).parents[3] / ".tools"

# The 0.1.5rc1 wheel lacks the package that this row names.
_MEND_OLDER = "- id: session-title-llm\n  disabled: true\n"


def tool(*path):
    file = TOOLS.joinpath(*path)
    return str(file) if file.exists() else missing(f"{file} is missing: run scripts/install-dsh")


def search(*queries):
    return call("web_search", queries=list(queries))


class DshHome:
    def __init__(self, folder):
        self.path = folder / "dsh 主目录"
        self.project = folder / "project"
        self.path.mkdir()
        self.project.mkdir()
        self.variables = {}
        self.stderr = ""

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())
        return file

    def read(self, name):
        return (self.path / name).read_bytes().decode()

    def contents(self):
        return {path: path.is_file() and path.read_bytes() for path in self.path.rglob("*")}

    def environ(self, model_url=NOBODY_LISTENS):
        """As after a reboot: nothing of the shell in which `connect` ran."""
        return {
            "PATH": os.defpath,
            "HOME": str(self.project.parent),
            "HTTPS_PROXY": NOBODY_LISTENS,
            "DSH_HOME": str(self.path),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_API_KEY": "the-models-key",
            "DEEPSEEK_BASE_URL": model_url,
            "DEEPSEEK_SEARCH_BASE_URL": NOBODY_LISTENS,
            **self.variables,
        }

    def run(self, command, model_url=NOBODY_LISTENS):
        done = subprocess.run(
            command,
            cwd=self.project,
            env=self.environ(model_url),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=PATIENCE,
        )
        self.stderr = done.stderr
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def dsh(self, *arguments, version=CURRENT, model_url=NOBODY_LISTENS):
        return self.run([tool(f"dsh-{version}", "bin", "dsh"), *arguments], model_url)

    def turn(self, *steps, version=CURRENT):
        """One headless turn. Returns what the model was given for each step."""
        arguments = ["--profile", "headless"]
        if version == OLDER:
            (patch := self.project / "mend.yml").write_text(_MEND_OLDER)
            arguments += ["--patch", str(patch)]
        with ScriptedModel(*steps) as model:
            printed = self.dsh(*arguments, "Look it up.", version=version, model_url=model.url)
        assert FINAL_WORDS in printed
        return model.tool_results

    def add_plugin(self, folder, version=CURRENT):
        pnpm = Path(tool("pnpm", "node_modules", ".bin", "pnpm")).parent
        path = [pnpm, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables |= {
            "PATH": os.pathsep.join(map(str, path)),
            "npm_config_offline": "true",
            "npm_config_registry": NOBODY_LISTENS,
            "npm_config_update_notifier": "false",
        }
        self.dsh("plugin", "--profile", "headless", "add", f"file:{folder}", version=version)
