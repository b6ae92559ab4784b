#!/usr/bin/env bash
# Unpacks another architecture's build of some packages, with all that they need, into a folder.
# Nothing is installed, and the system's package settings are left alone.
#
# Usage: make-sysroot.sh ARCHITECTURE FOLDER PACKAGE...
set -euo pipefail

architecture=$1
folder=$2
shift 2

# shellcheck source=/dev/null
source /etc/os-release
suite=${UBUNTU_CODENAME:-$VERSION_CODENAME}
components=main${UBUNTU_CODENAME:+,universe}

echo "Unpacking for $architecture into $folder: $*"
rm -rf "$folder"
mkdir -p "$folder"
mmdebstrap --quiet --mode=chrootless --variant=extract --architectures="$architecture" \
    --components="$components" --include="$*" "$suite" "$folder"

# glibc must be the cross toolchain's, whose loader the programs start with.
rm -f "$folder"/{,usr/}lib/*-gnu*/{ld-*,lib{c,m,dl,rt,pthread}{.a,.so*,_nonshared.a}}
