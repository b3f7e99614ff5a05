export const connection = {
  "command": [
    "@PYTHON@",
    "-P",
    "-m",
    "searchpool.gateway",
    "--home",
    "@FOLDER@/home",
    "--host",
    "claude-code",
    "--call"
  ],
  "env": {},
  "fetch": true
}
