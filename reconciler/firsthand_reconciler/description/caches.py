"""Where runtimes, package managers, linters and shells keep files of their own, whichever harness runs them.

The paths are written like those of a harness's state. What git tracks is never a cache.
"""

_OF_RUNTIMES = (
    "${XDG_CACHE_HOME:-~/.cache}",
    "${npm_config_cache:-~/.npm}",
    "${UV_CACHE_DIR:-~/.cache/uv}",
    "${PYTHONPYCACHEPREFIX:-~/.cache}",
    "${BUN_INSTALL:-~/.bun}/install/cache",
    "${XDG_DATA_HOME:-~/.local/share}/pnpm/store",
    "${XDG_CONFIG_HOME:-~/.config}/configstore",
    "${XDG_CONFIG_HOME:-~/.config}/go/telemetry",
    "${XDG_STATE_HOME:-~/.local/state}/gh",
    "${CARGO_HOME:-~/.cargo}/.global-cache*",
    "${CARGO_HOME:-~/.cargo}/.package-cache*",
    "~/.yarn/berry/cache",
    "${TMPDIR:-/tmp}/node-compile-cache",
    "${TMPDIR:-/tmp}/v8-compile-cache*",
    "${TMPDIR:-/tmp}/data-gym-cache",
    "${TMPDIR:-/tmp}/hsperfdata_*",
    "${TMPDIR:-/tmp}/uv-*.lock",
)
_OF_LINTERS = ("*.ruff_cache", "*.mypy_cache", "*.pytest_cache", "*.eslintcache", "*node_modules/.cache")
_OF_SHELLS = (
    "${HISTFILE:-~/.bash_history}",
    "~/.*_history*",
    "~/.zcompdump*",
    "~/.lesshst",
    "~/.motd_shown",
    "~/.oh-my-zsh/cache",
    "~/.oh-my-zsh/log",
    "~/.conda/environments.txt",
    "${NVM_DIR:-~/.nvm}/.cache",
    "${PYENV_ROOT:-~/.pyenv}/shims/.pyenv-shim",
    "${XDG_STATE_HOME:-~/.local/state}/fnm_multishells",
    "${XDG_STATE_HOME:-~/.local/state}/mise",
    "${XDG_RUNTIME_DIR:-/run/user/*}/fnm_multishells",
    "${XDG_RUNTIME_DIR:-/run/user/*}/dconf",
    "/run/utmp",
    "/var/log/wtmp",
)
CACHES = (*_OF_RUNTIMES, *_OF_LINTERS, *_OF_SHELLS)
