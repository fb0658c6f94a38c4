# Sourced by the other scripts: go to the project's root and make .venv on first use.
# The install is repeated when pyproject.toml changes. EXTRAS names the optional dependencies.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if ! cmp -s pyproject.toml ".venv/installed-${EXTRAS:-plain}"; then
  echo "Installing impaqmd in .venv" >&2
  [[ -x .venv/bin/python ]] || "${PYTHON:-python3}" -m venv .venv
  .venv/bin/python -m pip install --quiet --editable ".${EXTRAS:+[$EXTRAS]}"
  for extras in plain $(tr , ' ' <<<"${EXTRAS:-}") "${EXTRAS:-plain}"; do
    cp pyproject.toml ".venv/installed-$extras"
  done
fi
