#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing, and says so.
#
# Usage: install-packages.sh PACKAGE...
set -euo pipefail

if ! command -v apt-get >/dev/null; then
    echo "This system has no apt, so its own versions of these packages are assumed: $*"
    exit
fi

missing=()
for package; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
        grep --line-regexp installed >/dev/null || missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
((EUID == 0)) || apt=(sudo "${apt[@]}")
echo "Installing with apt: ${missing[*]}"
# An unrelated repository that is down should not stop the installation.
"${apt[@]}" update || true
"${apt[@]}" install --no-install-recommends --no-remove "${missing[@]}" >/dev/null
