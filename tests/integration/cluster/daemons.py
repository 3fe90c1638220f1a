"""Real sshds and a real Slurm on loopback. Only the GPUs are stand-ins."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from tests.programs import needs, needs_namespaces
from tests.support import TOOLS, stand_in_gpus, write

SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin:/usr/bin:/bin"
JOB_SUBMIT = """\
function slurm_job_submit(job, partitions, user)
{rules}
return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
ACCOUNTING = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={port}
AccountingStoragePass={folder}/munge.socket
AccountingStorageTRES=gres/gpu
AccountingStorageEnforce=limits"""
SLURMDBD = """\
AuthInfo=socket={folder}/munge.socket
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={port}
PidFile={folder}/slurmdbd.pid
SlurmUser=root
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={database}
"""


def require(*programs):
    needs(*programs, path=SYSTEM_PATH)
    if os.geteuid() != 0:
        pytest.skip("needs root, for mount namespaces")
    needs_namespaces("-m")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.05)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def is_listening(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


class Daemons:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}

    def start(self, name, *command, env=None):
        with (self.folder / f"{name}.out").open("a") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                env={"PATH": SYSTEM_PATH} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, name):
        process = self.processes.pop(name)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.stop(name)


class SshNodes(Daemons):
    """Each node has its own disk at `private`, and cannot see the fetched toolchains."""

    def __init__(self, folder, cards):
        super().__init__(folder)
        self.private, self.config = folder / "private", folder / "ssh config"
        self.private.mkdir()
        os.makedirs("/run/sshd", exist_ok=True)
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        write(folder / "known_hosts", f"node {(folder / 'host.pub').read_text()}")
        (port,) = free_ports(1)
        addresses = {name: f"127.0.1.{number}" for number, name in enumerate(cards, 1)}
        write(
            self.config,
            "".join(f"Host {name}\n  HostName {address}\n" for name, address in addresses.items())
            + "Host stranger\n  HostName 127.0.1.1\n  HostKeyAlias stranger\n"
            + f"Host *\n  HostName 127.0.1.250\n  Port {port}\n  IdentityFile {folder}/user\n"
            + f"  HostKeyAlias node\n  UserKnownHostsFile {folder}/known_hosts\n"
            + "  StrictHostKeyChecking yes\n  KexAlgorithms curve25519-sha256\n",
        )
        for name, address in addresses.items():
            self._start_node(name, address, port)
            self.set_cards(name, *cards[name])
        for address in addresses.values():
            wait_until(lambda address=address: is_listening(address, port))

    def options(self, nodes):
        return "--nodes", nodes, "--ssh-config", self.config

    def disk(self, name):
        return self.folder / name / "disk"

    def set_cards(self, name, *cards, driver="580.65.06"):
        (self.folder / name / "bin/nvidia-smi").unlink(missing_ok=True)
        if cards:
            stand_in_gpus(self.folder / name / "bin", *cards, driver=driver)

    def on_login(self, name, script):
        """Shell code that runs at each login; $SSH_ORIGINAL_COMMAND is what was asked for."""
        write(self.folder / name / "on-login", script)

    def run(self, name, command):
        ssh = ["ssh", "-F", self.config, name, command]
        return subprocess.run(ssh, capture_output=True, text=True, stdin=subprocess.DEVNULL)

    def _start_node(self, name, address, port):
        home = self.folder / name
        self.disk(name).mkdir(parents=True)
        self.on_login(name, "")
        write(home / "login", f'. {home}/on-login\nexec sh -c "$SSH_ORIGINAL_COMMAND"\n')
        settings = write(
            home / "sshd_config",
            f"ListenAddress {address}:{port}\nHostKey {self.folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/user.pub\nStrictModes no\nUsePAM yes\n"
            f"PermitRootLogin prohibit-password\nForceCommand sh {home}/login\n"
            f"SetEnv HOME={home} PATH={home}/bin:/usr/bin:/bin\n",
        )
        hide = f"mount -t tmpfs none {shlex.quote(str(TOOLS))}" if TOOLS.is_dir() else ":"
        script = (
            f"hostname {name} && mount --bind {self.disk(name)} {self.private} && {hide} && "
            f"exec {shutil.which('sshd', path=SYSTEM_PATH)} -D -e -f {settings}"
        )
        self.start(name, "unshare", "-m", "-u", "sh", "-c", script)


class SlurmCluster(Daemons):
    """`nodes` maps each name to its GRES, its features and its cards.

    Memory is scheduled, with no default. `rules` is the body of the site's job_submit.lua.
    Each node has its own disk at `private`. `gpu_qos` names a QOS whose jobs must have a GPU; for
    that the site keeps accounts in a database.
    """

    def __init__(self, folder, nodes, partitions, rules="", gpu_qos=""):
        super().__init__(folder)
        folder.chmod(0o755)
        self.private = folder / "private"
        self.private.mkdir()
        write(folder / "job_submit.lua", JOB_SUBMIT.format(rules=rules))
        write(folder / "resume", f'#!/bin/sh\ntouch {folder}/resumed-"$1"\n', executable=True)
        controller, accountant, database, *ports = free_ports(len(nodes) + 3)
        lines, devices = [], []
        if gpu_qos:
            lines.append(ACCOUNTING.format(folder=folder, port=accountant))
        for (name, (resources, features, cards)), port in zip(nodes.items(), ports, strict=True):
            extra = f" Gres={resources}" * bool(resources) + f" Features={features}" * bool(
                features
            )
            lines.append(
                f"NodeName={name} NodeAddr=127.0.0.1 Port={port} CPUs=2 RealMemory=4000{extra}"
            )
            for number, resource in enumerate(filter(None, resources.split(","))):
                device = folder / f"{name}-gpu{number}"
                os.mknod(device, 0o20666, os.makedev(1, 3))
                kind = "".join(f" Type={kind}" for kind in resource.split(":")[1:-1])
                devices.append(f"NodeName={name} Name=gpu{kind} File={device}")
            if cards:
                stand_in_gpus(folder / name, *cards)
        write(folder / "gres.conf", "\n".join(devices) + "\n")
        write(
            folder / "slurm.conf",
            f"""ClusterName=test
SlurmctldHost={socket.gethostname().split(".")[0]}(127.0.0.1)
SlurmctldPort={controller}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
JobSubmitPlugins=lua
SuspendProgram=/bin/true
ResumeProgram={folder}/resume
SuspendTime=100000
SuspendTimeout=1
ResumeTimeout=600
MpiDefault=none
GresTypes=gpu
ReturnToService=2
KillWait=2
"""
            + "\n".join(
                [*lines, *(f"PartitionName={n} {rest}" for n, rest in partitions.items()), ""]
            ),
        )
        # Every node shares one PATH, so this nvidia-smi asks which node it is on.
        dispatch = f"#!/bin/sh\nsmi={folder}/$SLURMD_NODENAME/nvidia-smi\n"
        dispatch += '[ -x "$smi" ] && exec "$smi" "$@"\n'
        write(folder / "bin/nvidia-smi", dispatch + "echo No devices were found\nexit 6\n", True)
        self.env = {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
        }
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        self.start("munge", "munged", "-F", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        if gpu_qos:
            self._keep_accounts(accountant, database)
            self.ask("sacctmgr", "-i", "add", "qos", gpu_qos)
        self.start("slurmctld", "slurmctld", "-D", env={"SLURM_CONF": self.env["SLURM_CONF"]})
        wait_until(lambda: is_listening("127.0.0.1", controller))
        for name in nodes:
            self.boot(name)
        wait_until(lambda: self.ask("sinfo", "-h", "-o", "%T").split() == ["idle"])
        if gpu_qos:
            # Only now: it is the controller that tells the database of GPUs.
            self.ask("sacctmgr", "-i", "modify", "qos", gpu_qos, "set", "MinTRESPerJob=gres/gpu=1")
            wait_until(lambda: "MinTRESPJ=gres" in self.ask("scontrol", "show", "assoc_mgr"))

    def _keep_accounts(self, port, database_port):
        data = ("--no-defaults", f"--datadir={self.folder}/database", "--user=root")
        subprocess.run(["mariadb-install-db", *data], check=True, capture_output=True)
        where = ("--bind-address=127.0.0.1", f"--port={database_port}", "--socket=socket")
        self.start("database", "mariadbd", *data, *where, "--skip-grant-tables")
        wait_until(lambda: is_listening("127.0.0.1", database_port))
        settings = SLURMDBD.format(folder=self.folder, port=port, database=database_port)
        write(self.folder / "slurmdbd.conf", settings).chmod(0o600)
        self.start("slurmdbd", "slurmdbd", "-D", env={"SLURM_CONF": self.env["SLURM_CONF"]})
        wait_until(lambda: is_listening("127.0.0.1", port))

    def disk(self, name):
        return self.folder / name / "disk"

    def boot(self, name, *options):
        self.disk(name).mkdir(parents=True, exist_ok=True)
        script = f'mount --bind {self.disk(name)} {self.private} && exec slurmd -D -N {name} "$@"'
        env = {"SLURM_CONF": self.env["SLURM_CONF"]}
        self.start(name, "unshare", "-m", "sh", "-c", script, "sh", *options, env=env)

    def power_down(self, name):
        self.set_state(name, "power_down")
        wait_until(lambda: self.state(name) == "idle~")
        self.stop(name)

    def power_up_when_asked(self, name):
        """What the site's ResumeProgram would do."""
        wait_until((self.folder / f"resumed-{name}").exists)
        (self.folder / f"resumed-{name}").unlink()
        self.boot(name, "-b")

    def state(self, name):
        return self.ask("sinfo", "-h", "-N", "-n", name, "-o", "%T").split()[0]

    def occupy(self, name, *options):
        """Starts someone's long job there, and returns its id once it runs."""
        sbatch = ("sbatch", "--parsable", "-o", "/dev/null", "--mem=2000", "-w", name)
        job = self.ask(*sbatch, *options, "--wrap", "exec sleep 600")
        wait_until(lambda: self.jobs("-j", job, "-t", "running") == [name])
        return job

    def ask(self, *command):
        done = subprocess.run(command, env=os.environ | self.env, capture_output=True, text=True)
        return done.stdout.strip()

    def jobs(self, *options):
        return self.ask("squeue", "-h", "-o", "%N", *options).split()

    def set_state(self, name, state):
        self.ask("scontrol", "update", f"NodeName={name}", f"State={state}", "Reason=test")
