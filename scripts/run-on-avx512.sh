#!/usr/bin/env bash
# Runs an x86-64 Linux program on an emulated Ice Lake processor (AVX-512 with VNNI), which
# qemu cannot provide. Bochs boots a kernel with no network and no disk but its own boot image.
set -euo pipefail

usage() {
    cat >&2 <<'END'
Usage: run-on-avx512.sh [OPTION]... PROGRAM [ARGUMENT]...
  -e NAME=VALUE  set an environment variable
  -f PATH        copy in a file or folder; it keeps its path, and so does the working folder
  -o FOLDER      copy back what the program writes in this folder
  -t SECONDS     give up after this long (default 900)
Programs bring the shared libraries that they need. Prints the program's output and ends with its
status: 124 after the time limit, 125 if the machine stopped first.
END
    exit 2
}

guest=$(dirname "$(realpath "$0")")/../build/avx512
environment=()
files=()
output_folder=
seconds=900
while getopts e:f:o:t: option; do
    case $option in
    e) environment+=("$OPTARG") ;;
    f) files+=("$OPTARG") ;;
    o) output_folder=$(realpath --canonicalize-missing --no-symlinks "$OPTARG") ;;
    t) seconds=$OPTARG ;;
    *) usage ;;
    esac
done
shift $((OPTIND - 1))
(($#)) || usage
program=$(realpath --canonicalize-existing --no-symlinks "$1")
shift

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
root=$work/root

# Takes one file from a package. Installing these would change how this computer boots.
unpack() {
    local package=$1 pattern=$2 name=$3
    echo "Unpacking $package for the emulator" >&2
    mkdir -p "$work/$name" "$guest"
    (cd "$work/$name" && apt-get -qq -o APT::Sandbox::User=root download "$package")
    dpkg-deb --fsys-tarfile "$work/$name"/*.deb |
        tar --extract --to-stdout --wildcards "$pattern" >"$guest/$name.part"
    mv "$guest/$name.part" "$guest/$name"
}

# The small kernel for virtual machines, under Debian's name or Ubuntu's.
kernel_package() {
    apt-cache depends linux-image-cloud-amd64 linux-image-virtual |
        awk '$1 == "Depends:" && $2 ~ /^linux-image-[0-9]/ && !found++ { print $2 }'
}

copy_in() {
    local path
    path=$(realpath --canonicalize-existing --no-symlinks "$1")
    mkdir -p "$root$(dirname "$path")"
    cp --recursive --dereference --force --no-target-directory "$path" "$root$path"
    chmod --recursive u+w "$root$path"
}

copy_libraries() {
    local library
    for library in $(ldd "$1" 2>/dev/null | awk '{ print $2 == "=>" ? $3 : $1 }' | grep ^/); do
        [[ -e $root$library ]] || copy_in "$library"
    done
}

quote() {
    local word
    for word; do
        printf "'%s' " "${word//\'/\'\\\'\'}"
    done
}

# Serial ports: 0 has the kernel's log, 1 the output, 2 the status, 3 the output folder.
write_init() {
    cat <<END
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
for port in 1 2 3; do /busybox stty -F /dev/ttyS\$port raw 115200; done
cd $(quote "$PWD")
/busybox env $(quote "${environment[@]}" "$program" "$@") </dev/null >/dev/ttyS1 2>&1
status=\$?
${output_folder:+/busybox tar -c -C $(quote "$output_folder") . >/dev/ttyS3}
echo \$status >/dev/ttyS2
/busybox reboot -f
END
}

make_initramfs() {
    local path
    mkdir -p "$root"/{dev,proc,sys,tmp} "$root$PWD" "$root$output_folder"
    install "$guest/busybox" "$root"
    for path in "$program" "${files[@]}"; do
        copy_in "$path"
        copy_libraries "$path"
    done
    write_init "$@" >"$root/init"
    chmod +x "$root/init"
    (cd "$root" && find . | cpio --create --format=newc --quiet) >"$work/image/initrd"
}

# A reboot, which also follows a panic, is a triple fault, and that ends Bochs. Linux is kept from
# processor features that no test needs, and the rest shortens the boot.
make_boot_image() {
    local options=(
        console=ttyS0 reboot=t panic=-1 "clearcpuid=xsaves,xsavec,pku,fsrm"
        quiet nokaslr mitigations=off acpi=off pci=off nosmp init_on_alloc=0 cryptomgr.notests
        rodata=off audit=0 lsm= tsc=reliable no_timer_check 8250.nr_uarts=4
    )
    cp "$guest/vmlinuz" /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 \
        "$work/image"
    echo "DEFAULT vmlinuz initrd=initrd ${options[*]}" >"$work/image/isolinux.cfg"
    xorriso -report_about sorry -as mkisofs -o "$work/boot.iso" -b isolinux.bin -no-emul-boot \
        -boot-load-size 4 -boot-info-table "$work/image" 2>&1 | sed '/^xorriso [0-9]/d; /^$/d' >&2
}

configure_bochs() {
    cat >"$work/bochsrc" <<'END'
cpu: model=corei7_icelake_u, ips=50000000, reset_on_triple_fault=0
memory: guest=512, host=512
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
clock: sync=none
display_library: term
speaker: enabled=0
sound: driver=dummy
com1: enabled=1, mode=file, dev=kernel.log
com2: enabled=1, mode=file, dev=output
com3: enabled=1, mode=file, dev=status
com4: enabled=1, mode=file, dev=folder.tar
log: bochs.log
info: action=ignore
error: action=ignore
panic: action=fatal
END
    # Debian's Bochs starts in its debugger.
    printf 'continue\nquit\n' >"$work/debugger"
}

[[ -f $guest/vmlinuz ]] || unpack "$(kernel_package)" './boot/vmlinuz-*' vmlinuz
[[ -f $guest/busybox ]] || unpack busybox-static '*bin/busybox' busybox
mkdir "$work/image"
make_initramfs "$@"
make_boot_image
configure_bochs
touch "$work"/{kernel.log,bochs.log,output,status}

(cd "$work" && TERM=dumb exec timeout --foreground --signal=KILL "$seconds" \
    bochs -f bochsrc -rc debugger </dev/null >screen 2>&1) &
machine=$!
# An alarm makes `timeout` act at once.
trap 'kill -ALRM $machine; exit 130' INT TERM
tail --follow --bytes=+1 --sleep-interval=0.2 --pid=$machine "$work/output" &
machine_status=0
wait $machine || machine_status=$?
wait

if [[ -s $work/status ]]; then
    if [[ $output_folder ]]; then
        mkdir -p "$output_folder"
        tar --extract --touch --no-same-owner --file="$work/folder.tar" --directory="$output_folder"
    fi
    exit "$(<"$work/status")"
elif ((machine_status == 137)); then
    echo "run-on-avx512.sh: no result after $seconds seconds" >&2
    exit 124
else
    echo "run-on-avx512.sh: the machine stopped before the program ended" >&2
    tail --lines=20 "$work"/{kernel.log,bochs.log,screen} >&2
    exit 125
fi
