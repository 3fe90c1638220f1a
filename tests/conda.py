"""A copy of conda-forge with packages of our own."""

import hashlib
import json
import subprocess
import tarfile

from rebuild.toolchain.channel import subdirs
from tests.support import write

PKG_CONFIG = "Name: tone\nDescription: -\nVersion: 1\nLibs: -ltone\n"


def publish(channel, tree, name, version, depends=()):
    """Packs the files below `tree`."""
    own, noarch = (channel / subdir for subdir in subdirs())
    about = {"name": name, "version": version, "build": "0", "build_number": 0}
    about |= {"subdir": own.name, "depends": [*depends]}
    names = [str(path.relative_to(tree)) for path in tree.rglob("*") if not path.is_dir()]
    write(tree / "info/files", "\n".join(names))
    write(tree / "info/index.json", json.dumps(about))
    write(noarch / "repodata.json", "{}")
    own.mkdir(exist_ok=True)
    file, index = own / f"{name}-{version}-0.tar.bz2", own / "repodata.json"
    with tarfile.open(file, "w:bz2") as tar:
        for member in ("info/index.json", "info/files", *names):
            tar.add(tree / member, member)
    packages = json.loads(index.read_text())["packages"] if index.exists() else {}
    packages[file.name] = about | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    write(index, json.dumps({"packages": packages}))


def compile_to(file, code, *flags):
    file.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-fPIC", "-xc", "-", "-o", file, "-Wl,-rpath,$ORIGIN/../lib", *flags]
    subprocess.run(command, input=code, text=True, check=True)


def publish_tone(channel, version):
    """A header, a library that links to another package's, and a program. All tell the version."""
    base, tone = channel.with_name("trees") / "base", channel.with_name("trees") / version
    if not base.exists():
        compile_to(base / "lib/libbase.so", "int base(void) { return 100; }", "-shared")
        publish(channel, base, "base", "1")
    code = f"int base(void); int tone(void) {{ return base() + {version}; }}"
    linked = f"-L{base}/lib", f"-Wl,-rpath-link,{base}/lib"
    library = tone / "lib/libtone.so.1"
    compile_to(library, code, "-shared", "-Wl,-soname,libtone.so.1", *linked, "-lbase")
    library.with_name("libtone.so").symlink_to(library.name)
    write(tone / "include/tone.h", "int tone(void);")
    write(tone / "lib/pkgconfig/tone.pc", PKG_CONFIG)
    code = '#include <stdio.h>\nint tone(void); int main(void) { printf("%d", tone()); }'
    compile_to(tone / "bin/hum", code, f"-L{tone}/lib", "-ltone", *linked)
    publish(channel, tone, "tone", version, ["base"])
