# shellcheck shell=bash
# Sourced by the other scripts, from the repository's root. `require NAME...` installs what is missing from Debian's
# packages when it may. Otherwise it says what to install, and exits. It changes nothing when nothing is missing.

fail() {
    printf 'error: %s\n' "$1" >&2
    shift
    [ $# -eq 0 ] || printf '%s\n' "$@" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null 2>&1
}

# Debian's own Rust is too old, and piping a download into a shell is for the user to decide.
require_rust() {
    local needed found
    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    # A new rustup is not on PATH until the next login.
    if ! has cargo && [ -x "${CARGO_HOME:-${HOME:-}/.cargo}/bin/cargo" ]; then
        PATH=${CARGO_HOME:-${HOME:-}/.cargo}/bin:$PATH
    fi
    found=$(cargo --version 2>/dev/null | cut -d ' ' -f 2) || true
    if [ -n "$found" ] && printf '%s\n' "$needed" "$found" | sort -C -t . -k 1,1n -k 2,2n -k 3,3n; then
        return
    fi
    local problem="Tidings needs Rust $needed or later, and this machine has ${found:-none}."
    if has rustup; then
        fail "$problem Run:" "  rustup update stable && rustup default stable"
    fi
    fail "$problem Install it with rustup (https://rustup.rs):" \
        "  curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh" \
        "  . \"\$HOME/.cargo/env\""
}

require_rust_component() {
    cargo "$1" --version >/dev/null 2>&1 || fail "\`cargo $1\` is missing. Run:" "  rustup component add $2"
}

has_linker() {
    has cc && echo '#include <stdio.h>' | cc -E - >/dev/null 2>&1
}

# The places that the pg-scratch crate searches.
has_postgres() {
    local program
    if [ -n "${TIDINGS_PG_BIN:-}" ]; then
        [ -x "$TIDINGS_PG_BIN/initdb" ] ||
            fail "TIDINGS_PG_BIN is $TIDINGS_PG_BIN, which has no initdb. Set it to a server's bin folder, or unset it."
        return
    fi
    for program in /usr/lib/postgresql/*/bin/initdb "$(pg_config --bindir 2>/dev/null)/initdb"; do
        [ ! -x "$program" ] || return 0
    done
    has initdb
}

# The tests use the newest of Debian's servers. For any other server, its languages are the user's to provide.
missing_languages() {
    local library version
    [ -z "${TIDINGS_PG_BIN:-}" ] || return 0
    version=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | cut -d / -f 5 | sort -n | tail -n 1)
    [ -d "/usr/lib/postgresql/$version" ] || return 0
    for library in plpython3 plperl pltcl; do
        [ -f "/usr/lib/postgresql/$version/lib/$library.so" ] ||
            echo "postgresql-$library-$version|the language $library for PostgreSQL $version"
    done
}

# Prints one line for each missing requirement: its Debian packages, a bar, and its description for other systems.
list_missing() {
    local name
    for name in "$@"; do
        case $name in
        linker) has_linker || echo "gcc libc6-dev|a C compiler with the C library's headers, which Rust links with" ;;
        postgres) has_postgres || echo "postgresql|a PostgreSQL server, 14 or later (with initdb on PATH, or its folder in TIDINGS_PG_BIN)" ;;
        languages) missing_languages ;;
        pgbouncer) has pgbouncer || [ -x /usr/sbin/pgbouncer ] || echo "pgbouncer|PgBouncer" ;;
        nats) has nats-server || [ -x /usr/sbin/nats-server ] || echo "nats-server|a NATS server, 2.9 or later" ;;
        rabbitmq)
            [ -x "${TIDINGS_RABBITMQ_BIN:-/usr/lib/rabbitmq/bin}/rabbitmq-server" ] ||
                echo "rabbitmq-server|RabbitMQ, 3.10 or later (with the folder of rabbitmq-server in TIDINGS_RABBITMQ_BIN, and epmd on PATH)"
            ;;
        chromium) has "${TIDINGS_TEST_CHROMIUM:-chromium}" || echo "chromium|Chromium (on PATH, or named in TIDINGS_TEST_CHROMIUM)" ;;
        compose) docker compose version >/dev/null 2>&1 || has docker-compose || echo "docker-compose|Docker Compose, 1.29 or later (it needs no engine)" ;;
        c++) has c++ || echo "g++|a C++ compiler" ;;
        python3) has python3 || echo "python3|Python 3.10 or later" ;;
        venv) python3 -c 'import ensurepip' 2>/dev/null || echo "python3-venv|Python's venv module" ;;
        *) has "$name" || echo "$name|$name" ;;
        esac
    done
}

may_sudo() {
    # Ask for a password only where someone can type it.
    has sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }
}

require() {
    local missing packages as_root=(env DEBIAN_FRONTEND=noninteractive)
    require_rust
    missing=$(list_missing linker "$@") || exit
    [ -n "$missing" ] || return 0
    has apt-get || fail "Install the following, then run this again:" "$(cut -d '|' -f 2 <<<"$missing" | sed 's/^/  - /')"

    read -r -a packages <<<"$(cut -d '|' -f 1 <<<"$missing" | tr '\n' ' ')"
    local by_hand="  apt-get update && apt-get install ${packages[*]}"
    echo "Missing packages: ${packages[*]}" >&2
    if [ "$(id -u)" -ne 0 ]; then
        may_sudo || fail "This user may not install packages. Run this as root, then try again:" "$by_hand"
        as_root=(sudo "${as_root[@]}")
    fi
    # One unreachable repository fails the update, while the others may have all that is needed.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" apt-get install -qq -y -o DPkg::Lock::Timeout=120 --no-install-recommends "${packages[@]}" >&2 ||
        fail "The installation failed. Run this as root to see why:" "$by_hand"
}

# Builds the binary that users run, and prints its path.
build_release() {
    cargo build --release --locked --package tidings >&2 || exit
    echo "$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/release/tidings"
}

# Runs `cargo package` on every crate that is published.
package_crates() {
    cargo package --workspace --exclude 'tidings-bench*' --exclude 'tidings-fuzz*' \
        --exclude tidings-simulation --exclude 'tidings-test*' "$@"
}
