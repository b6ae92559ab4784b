"""An installed library and the Debian package serve C programs in each of the usual ways."""

import platform
import re
import shlex
import shutil

import pytest

from users import BUILD, EXAMPLES, ROOT, classification, only, run

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wno-missing-field-initializers", "-Werror"]


@pytest.fixture(scope="module")
def unpacked_deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    run("dpkg-deb", "--extract", only("ulna_*.deb"), folder)
    return folder / "usr"


@pytest.fixture(params=["prefix", "unpacked_deb"])
def root(request):
    return request.getfixturevalue(request.param)


def libraries(root):
    return next(root.rglob("libulna.so")).parent


def flags(root, *words):
    found = run(
        "pkg-config", "--cflags", "--libs", *words, PKG_CONFIG_PATH=libraries(root) / "pkgconfig"
    )
    return shlex.split(found)


def needed_by(program):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", program))


def test_pkg_config_links_the_shared_library(root, shared, tmp_path):
    program = tmp_path / "classify"
    run("cc", *STRICT, EXAMPLES / "classify.c", "-o", program, *flags(root, "ulna", "stb"))
    assert "libulna.so.0" in needed_by(program)
    assert run(program, *classification(shared), LD_LIBRARY_PATH=libraries(root)).startswith(
        "macaw"
    )


def test_pkg_config_links_a_wholly_static_program(root, shared, tmp_path):
    program = tmp_path / "classify"
    run(
        "cc",
        "-static",
        EXAMPLES / "classify.c",
        "-o",
        program,
        *flags(root, "--static", "stb", "ulna"),
    )
    assert needed_by(program) == []
    assert run(program, *classification(shared)).startswith("macaw")


def test_find_package_gives_both_libraries(root, shared, tmp_path):
    run("cmake", "-G", "Ninja", "-S", EXAMPLES, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={root}")
    run("cmake", "--build", tmp_path)
    assert "libulna.so.0" in needed_by(tmp_path / "classify")
    assert run(tmp_path / "classify", *classification(shared)).startswith("macaw")
    assert "libulna.so.0" not in needed_by(tmp_path / "build_graph")
    assert "#" in run(tmp_path / "build_graph", tmp_path / "edges.ulna")


def test_the_program_and_its_manual_are_installed(root, shared):
    model, photo, labels = classification(shared)
    assert "macaw" in run(root / "bin" / "ulna", "run", model, "-i", photo, "-l", labels)
    assert (root / "share/man/man1/ulna.1").is_file()
    assert (root / "share/doc/ulna/docs/cli.md").is_file()
    assert (root / "share/doc/ulna/copyright").read_text() == (ROOT / "LICENSE").read_text()


def test_each_header_stands_alone_in_c_and_cpp(prefix):
    for header in (prefix / "include" / "ulna").iterdir():
        for compiler, language, standard in [("cc", "c", "c17"), ("c++", "c++", "c++11")]:
            options = [f"-std={standard}", "-fsyntax-only", f"-I{prefix}/include", "-x", language]
            run(compiler, *STRICT, *options, header)


def defined_in(library, *options):
    listing = run("nm", "--defined-only", "--extern-only", "--just-symbols", *options, library)
    return set(listing.split())


def test_the_shared_library_exports_what_the_headers_declare_and_no_more(prefix):
    text = "".join(header.read_text() for header in (prefix / "include" / "ulna").iterdir())
    declared = set(re.findall(r"^ULNA_API [^(;]*?(\w+)[(;]", text, re.MULTILINE))
    assert defined_in(libraries(prefix) / "libulna.so", "--dynamic") == declared
    assert all(name.startswith("ulna_") for name in declared)


def test_the_static_library_claims_no_name_but_its_own(prefix):
    names = defined_in(libraries(prefix) / "libulna.a")
    assert "ulna_model_load" in names
    assert {name for name in names if not name.lower().startswith("ulna_")} == set()


def test_the_shared_library_is_small_and_needs_only_the_c_library(root):
    library = libraries(root) / "libulna.so"
    assert library.stat().st_size < 3_000_000
    assert "soname: [libulna.so.0]" in run("readelf", "--dynamic", library)
    assert all(re.match(r"lib[cm]\.so|ld-linux", name) for name in needed_by(library))


def test_nothing_installed_points_back_at_the_checkout(root):
    settings = [*root.rglob("*.pc"), *root.rglob("*.cps")]
    assert len(settings) > 1
    assert not any(str(ROOT) in path.read_text() for path in settings)
    assert "PATH)" not in run("readelf", "--dynamic", root / "bin" / "ulna")


def test_the_package_has_the_programs_version():
    version = run(BUILD / "bin" / "ulna", "--version").split()[1]
    assert run("dpkg-deb", "--field", only("ulna_*.deb"), "Version").strip() == version


# Run in the new system, where `given` is a copy of a folder of the test's.
USE_AND_REMOVE = """
cd /given
ulna run model.tflite --input photo.jpg --labels labels.txt
ExecuteNetwork -m model.tflite -c CpuAcc >/dev/null
./build_graph edges.ulna
dpkg --purge ulna
echo "Left: $(find /usr -iname '*ulna*' -o -name ExecuteNetwork)."
"""


def test_the_package_brings_all_that_it_needs_to_a_bare_system(unpacked_deb, shared, tmp_path):
    given = tmp_path / "given"
    given.mkdir()
    names = ["model.tflite", "photo.jpg", "labels.txt"]
    for source, name in zip(classification(shared), names, strict=True):
        shutil.copyfile(source, given / name)
    (given / "script").write_text(USE_AND_REMOVE)
    run("cc", EXAMPLES / "build_graph.c", "-o", given / "build_graph", *flags(unpacked_deb, "ulna"))
    release = platform.freedesktop_os_release()
    run(
        *("mmdebstrap", "--variant=essential", "--format=null"),
        *("--hook-dir=/usr/share/mmdebstrap/hooks/file-mirror-automount", "--verbose"),
        f"--include={only('ulna_*.deb')}",
        f"--customize-hook=copy-in {shlex.quote(str(given))} /",
        '--customize-hook=chroot "$1" sh -e /given/script >"$1/printed"',
        f"--customize-hook=copy-out /printed {shlex.quote(str(tmp_path))}",
        release.get("UBUNTU_CODENAME", release["VERSION_CODENAME"]),
    )
    printed = (tmp_path / "printed").read_text()
    assert "macaw" in printed
    assert "..########.." in printed
    assert "Left: ." in printed
