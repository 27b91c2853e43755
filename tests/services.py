"""Real services for the tests: Dask's commands, S3, SLURM, and hosts of our own. All listen on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil
import pytest

from corpus import wait_until
from lowbow.storage import s3 as lowbow_s3

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SECRET = "not-a-real-secret-7f3a9c"
AWS = {
    "AWS_ACCESS_KEY_ID": "not-a-real-key-51d0e2",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_DEFAULT_REGION": "us-east-1",
}


def need(*programs, root=False):
    """Skip, or in CI fail, without them."""
    lacking = [x for x in programs if not shutil.which(x)] + ["root"] * (root and os.geteuid() != 0)
    if lacking:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(lacking)}")


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(closing(socket.create_server(("127.0.0.1", 0)))).getsockname()[1] for _ in range(count)
        ]


def end(process):
    """Kill a process that we started, and all below it."""
    with suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
    process.wait()


def _launcher(stack):
    def launch(*command, **options):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": True}
        process = subprocess.Popen(list(map(str, command)), **{**quiet, **options})
        stack.callback(end, process)
        return process

    return launch


@pytest.fixture
def launch():
    """Starts a process that ends with the test."""
    with ExitStack() as stack:
        yield _launcher(stack)


@pytest.fixture
def dask_command(launch):
    """Starts a scheduler, or a worker in a folder of its own. `setup` is Python to run first."""

    def start(role, *options, setup="", on=()):
        file = Path("scheduler.json").absolute()
        own = ["--port", "0"] if role == "scheduler" else ["--nthreads", "1", "--no-nanny"]
        Path("elsewhere").mkdir(exist_ok=True)
        if role == "scheduler":
            file.unlink(missing_ok=True)
        program = [*on, sys.executable, "-c", f"{setup}\nfrom dask.__main__ import main\nmain()"]
        process = launch(*program, role, *LOOPBACK, *own, "--scheduler-file", file, *options, cwd="elsewhere")
        if role == "scheduler":
            wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        return process

    return start


@pytest.fixture
def new_host(launch):
    """Makes a host with a network and mounts of its own. It is the start of a command that runs there."""
    need("unshare", "nsenter", "ip", "mount", root=True)

    def make():
        holder = launch("unshare", "--net", "--mount", "sleep", "infinity")
        wait_until(lambda: psutil.Process(holder.pid).name() == "sleep")
        # Entering another set of mounts would move a command out of its working folder.
        enter = f'exec nsenter --target {holder.pid} --net --mount env --chdir="$PWD" "$@"'
        host = ["sh", "-c", enter, str(holder.pid)]
        subprocess.run([*host, "ip", "link", "set", "lo", "up"], check=True)
        return host

    return make


class S3Server:
    def __init__(self, launch, folder):
        self._launch, self._folder = launch, folder
        names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.variables = {**AWS, "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}"}

    def start(self):
        options = [f"-{name}={port}" for name, port in self._ports.items()]
        options += ["-s3", "-s3.port.iceberg=0", "-ip=127.0.0.1", "-volume.max=200", "-volume.preStopSeconds=0"]
        self.process = self._launch("weed", "server", f"-dir={self._folder}", *options, env=os.environ | AWS)
        wait_until(self._takes_writes, pause=0.2)

    def _takes_writes(self):
        from botocore import config, exceptions, session

        keys = {name.lower(): AWS[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
        once = config.Config(retries={"total_max_attempts": 1})
        address = self.variables["AWS_ENDPOINT_URL"]
        self.client = session.get_session().create_client("s3", "us-east-1", endpoint_url=address, config=once, **keys)
        with suppress(exceptions.BotoCoreError, exceptions.ClientError):
            if not self.client.list_buckets().get("Buckets"):
                self.client.create_bucket(Bucket="bucket")
            return self.client.put_object(Bucket="bucket", Key="ready", Body=bytes(5000))
        return False


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    need("weed")
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        server = S3Server(_launcher(stack), tmp_path_factory.mktemp("s3"))
        for name in "AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3":
            patch.delenv(name, raising=False)
        for name, value in server.variables.items():
            patch.setenv(name, value)
        server.start()
        lowbow_s3._filesystem.cache_clear()
        yield server


@pytest.fixture
def bucket(s3_server, tmp_path):
    """A URL below which there is nothing."""
    return f"s3://bucket/{tmp_path.name}"


SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={folder}/munge.sock
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
PartitionName=closed Nodes=ALL State=DOWN
"""


def slurm_says(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.strip()


def queue(*options):
    """The ids of the jobs."""
    return slurm_says("squeue", "--noheader", "--format=%i", *options).split()


def _empty_the_queue():
    slurm_says("scancel", "--user=root")
    wait_until(lambda: not queue(), pause=0.2)


@pytest.fixture(scope="module")
def slurm_daemons():
    need("munged", "slurmctld", "slurmd", "sbatch", root=True)
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        folder, launch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-"))), _launcher(stack)
        folder.chmod(0o755)
        (folder / "key").write_bytes(os.urandom(1024))
        (folder / "key").chmod(0o600)
        host = socket.gethostname().split(".")[0]
        (folder / "slurm.conf").write_text(SLURM_CONF.format(host=host, folder=folder, ports=free_ports(2)))
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        files = {"key-file": "key", "socket": "munge.sock", "pid-file": "munge.pid", "seed-file": "seed"}
        launch("munged", "-f", "-F", *(f"--{option}={folder / name}" for option, name in files.items()))
        wait_until((folder / "munge.sock").exists)
        launch("slurmctld", "-D")
        launch("slurmd", "-D")
        wait_until(
            lambda: "idle" in subprocess.run(["sinfo", "-h", "-o%t"], capture_output=True, text=True).stdout.split()
        )
        yield


@pytest.fixture
def slurm(slurm_daemons):
    """One node of four cores. Jobs in the queue `urgent` pre-empt those in `main`, and none in `closed` starts."""
    yield
    _empty_the_queue()
