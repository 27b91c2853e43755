"""A Linux of our own, with a real NFS server and real clients, which the machine's own kernel may lack.

User-mode Linux runs as a plain process. It sees the machine's files, and has no network but its own loopback.
"""

import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

PROGRAMS = "linux.uml", "exportfs", "rpc.mountd", "rpc.nfsd", "rpcbind", "modprobe", "ip", "mkfs.ext4", "unshare"


class UnfitError(Exception):
    """An older kernel cannot save all the registers of a CPU with AMX."""


def run_in_guest(folder, *command, seconds=550):
    """The command's status and output. `folder` is for scratch files."""
    kernel, job, disk = Path(shutil.which("linux.uml")).resolve(), folder / "job", folder / "disk"
    variables = {**os.environ, "MODULES": str(kernel.parents[1] / "lib/uml/modules"), "TMPDIR": "/run"}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items() if name.isidentifier())
    job.with_suffix(".env").touch(0o600)
    job.with_suffix(".env").write_text("".join(exports))
    job.write_text(shlex.join(map(str, command)))
    subprocess.run(["mkfs.ext4", "-q", disk, "2G"], check=True, capture_output=True)
    options = f"mem=2G rootfstype=hostfs rw quiet con=null con0=null,fd:1 ubd0={disk} uml_dir={folder} JOB={job}"
    guest = subprocess.Popen(
        ["timeout", str(seconds), kernel, *options.split(), f"init={Path(__file__).with_name('boot.sh')}"],
        env=os.environ | {"TMPDIR": str(folder)},  # for its memory
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,  # it ends its whole process group as it halts
    )
    try:
        console, _ = guest.communicate()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(guest.pid, signal.SIGKILL)
        disk.unlink()
        job.with_suffix(".env").unlink()
    if "ptrace set fp regs failed" in console:
        raise UnfitError("this release of User-mode Linux cannot run on this CPU")
    status, output = (x.read_text() if x.exists() else "" for x in map(job.with_suffix, (".status", ".out")))
    return (int(status), output) if status else (None, output + console)
